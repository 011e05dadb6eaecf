"""State a problem: a finite MDP, linear features, weights and a norm."""

import lazy_loader

# Names load on first use, so that `lpmdp --help` does not wait for SciPy. They are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
