"""Run all benchmarks, or those named, on one thread, and print Markdown tables."""

import os
import statistics
import sys
import warnings
from importlib import import_module

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
GROUPS = ("projections", "residuals", "values", "certificates", "programs", "commands", "loading", "learning")
WITH_MEAN = GROUPS[:3]  # each row should be at least level, and their geometric mean at least 2x
ON_REQUEST = ("search", "tightness")  # these take many minutes on all cores, and have tables of their own


def duration(seconds):
    return "" if seconds is None else f"{1e3 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def speed_up(row, seconds):
    if seconds is None:
        return ""
    ratio = seconds / row.seconds
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def table(rows, with_mean):
    with_cvxpy = any(row.cvxpy_seconds for row in rows)
    yield (
        "| job | lpmdp | strongest baseline | its time | ratio |" + " plain CVXPY |" * with_cvxpy + " notes |"
    )
    yield "|---|--:|---|--:|--:|" + "--:|" * with_cvxpy + "---|"
    for row in rows:
        ratio = speed_up(row, row.baseline_seconds)
        if row.target and row.baseline_seconds < row.target * row.seconds:
            ratio = f"**{ratio}**"
        cells = row.job, duration(row.seconds), row.baseline, duration(row.baseline_seconds), ratio
        yield f"| {' | '.join((*cells, *[speed_up(row, row.cvxpy_seconds)] * with_cvxpy, row.accuracy))} |"
    if with_mean:
        mean = statistics.geometric_mean(row.baseline_seconds / row.seconds for row in rows if row.target)
        yield f"\nThe geometric mean of the ratios is {mean:.2f}x."


def main(names):
    if unknown := set(names) - {*GROUPS, *ON_REQUEST}:
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(GROUPS + ON_REQUEST)}")
    warnings.simplefilter("ignore")
    for name in names or GROUPS:
        print(f"\n## {name.capitalize()}\n", flush=True)
        module = import_module(f"benchmarks.{name}")
        for line in module.table() if name in ON_REQUEST else table(list(module.rows()), name in WITH_MEAN):
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
