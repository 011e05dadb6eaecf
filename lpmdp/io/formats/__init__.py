"""Readers and writers. They deal in `ModelData`, and know nothing of `MDP`."""
