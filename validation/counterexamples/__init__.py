"""The hunt for the instance on which a claim is tightest, or false."""
