"""Exact planning on a known model: optimal values, policy values, losses and occupancy measures."""
