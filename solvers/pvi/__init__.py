"""Projected value iteration."""
