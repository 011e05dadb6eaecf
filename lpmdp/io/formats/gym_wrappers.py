"""Whether an environment still behaves as its table `P` says, once it is wrapped or subclassed."""

from typing import Any

from lpmdp.errors import InputError

# By package, the wrappers that only limit the time, check, record, draw or convert arrays.
_GYMNASIUM = {
    "Wrapper",
    "TimeLimit",
    "Autoreset",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
    "ArrayConversion",
}
_HARMLESS = {
    "gymnasium": _GYMNASIUM,
    "gym": _GYMNASIUM,
    "minari": {"DataCollector"},
    "stable_baselines3": {"Monitor"},
}


def _acting_classes(env: Any) -> list[type]:
    """The classes of an object that define `step` or `reset`, from its own down to its bases."""
    return [kind for kind in type(env).__mro__ if {"step", "reset"} & set(vars(kind))]


def _is_harmless(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    return package in _HARMLESS and kind.__name__ in {"Env", *_HARMLESS[package]}


def _is_toy_text(kind: type) -> bool:
    return ".envs.toy_text." in kind.__module__


def bare_environment(env: Any) -> Any:
    """The environment inside its wrappers. Whatever may make it depart from its table is refused."""
    bare = getattr(env, "unwrapped", env)
    cure = "write the change into a copy of the table P and pass that"
    while env is not bare and hasattr(env, "env"):
        if not all(map(_is_harmless, _acting_classes(env))):
            raise InputError(
                f"the wrapper {type(env).__name__} may change rewards, actions, observations or moves, and "
                f"the table P does not show that; {cure}, or pass env.unwrapped to do without the wrapper"
            )
        env = env.env
    acting = _acting_classes(bare)
    if any(map(_is_toy_text, acting)) and not _is_toy_text(acting[0]):
        raise InputError(
            f"{acting[0].__name__} has a step or reset of its own, which the table P that it inherits may "
            f"not show; {cure}, or pass env.unwrapped.P if the table is right"
        )
    if getattr(bare, "fickle_passenger", False):
        raise InputError("Taxi's table P leaves out the fickle passenger; use fickle_passenger=False")
    return bare
