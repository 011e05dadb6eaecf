"""Saved certificates, and their proof in ball arithmetic."""
