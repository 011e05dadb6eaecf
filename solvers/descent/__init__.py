"""Newton's method on the L_p norm of any residual. Projections and Bellman residuals share it."""
