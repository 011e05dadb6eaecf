"""Bellman backups and their fixed points, on arguments that are already checked."""
