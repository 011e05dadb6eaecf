"""Compute: exact values, projections, residual minimisers, convex baselines and learning methods."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
