"""Studies: grids of problems, run in parallel and stored as they finish."""
