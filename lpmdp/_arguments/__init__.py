"""Checks on what users pass in, and the limits on its size."""
