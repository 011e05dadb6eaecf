"""The one call of CVXPY's solver, and the expressions that several programs share."""
