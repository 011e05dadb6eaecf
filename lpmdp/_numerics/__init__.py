"""Linear algebra, norms and error bounds. Nothing here knows about MDPs."""
