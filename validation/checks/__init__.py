"""Checks of published statements against exact values."""
