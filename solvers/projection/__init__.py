"""Weighted L_p projections, each proven by its duality gap."""
