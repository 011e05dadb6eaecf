"""The figures and findings of the paper, reproduced."""
