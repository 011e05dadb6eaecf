"""The convex baselines: the exact and the approximate linear program."""
