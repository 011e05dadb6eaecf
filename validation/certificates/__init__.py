"""Certificates for Theorems 10 and 11 and the refined bound, and their proofs."""
