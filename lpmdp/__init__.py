"""State a problem: a finite MDP, linear features, weights and a norm."""

import lazy_loader

# Names load on first use, so that `lpmdp --help` does not wait for SciPy. They are listed in __init__.pyi.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name != "__version__":
        return _load(name)
    from importlib.metadata import version

    return version("lpmdp")
