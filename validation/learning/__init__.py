"""Run a method that learns from samples, and judge it by the lecture notes' bounds."""
