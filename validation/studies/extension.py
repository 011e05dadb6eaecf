"""A folder takes only the study that it holds, or one that adds to it."""

from typing import Any

from lpmdp.errors import InputError
from lpmdp.validation.studies.plan import Plan
from lpmdp.validation.studies.store import StudyRun
from lpmdp.validation.studies.study_file import ProblemSection, Study


def _conflict(last: StudyRun, new: Study, files: dict[str, str], plan: Plan) -> str | None:
    old, old_files = last.study, last.files

    def settings(study: Study) -> dict[str, Any]:
        problem = study.problem or ProblemSection()
        fixed = {
            "projection": problem.projection,
            "starts": problem.starts,
            "max_iterations": problem.max_iterations,
            "the list of claims": problem.claims,
        }
        return {"seed": study.seed, **fixed}

    before, after = settings(old) | old_files, settings(new) | files
    if old.problem and old.problem.program and new.problem:
        before["program"], after["program"] = old.problem.program, new.problem.program
    if old.learning and new.learning:
        before["delta"], after["delta"] = old.learning.delta, new.learning.delta
    if lost_function := old.functions.keys() - new.functions.keys():
        return f"it has rows for {min(lost_function)}"
    if changed := [name for name in before if before[name] != after.get(name)]:
        return f"{changed[0]} has changed"
    if new.instances < old.instances:
        return f"it has {old.instances} instances"
    cells = set(plan.cells)
    if lost := next((job for job in Plan(old).cells if job not in cells), None):
        fields = (
            f"{name} {value}"
            for name, value in lost._asdict().items()
            if value is not None and value is not False and name not in ("kind", "source", "instance")
        )
        return f"it has {lost.kind} rows for {lost.source.model}, {', '.join(fields)}"
    return None


def check_extends(last: StudyRun, study: Study, files: dict[str, str], plan: Plan) -> None:
    """Refuse a study whose rows would not belong with those of the last run."""
    if change := _conflict(last, study, files, plan):
        raise InputError(
            f"this folder holds another study ({change}); only more instances or axis values extend it"
        )
