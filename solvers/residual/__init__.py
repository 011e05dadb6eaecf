"""Minimisers of the soft Bellman residual. None of them sees Q* or its best approximation."""
