"""Users' own solvers, models and features: plain functions that stand wherever a built-in name does."""
