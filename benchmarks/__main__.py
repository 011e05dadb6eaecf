"""Run all benchmarks, or those named, on one thread, and print a Markdown table."""

import os
import sys
from importlib import import_module

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
GROUPS = (
    "projections",
    "residuals",
    "values",
    "paper",
    "multistart",
    "studies",
    "commands",
    "loading",
    "learning",
    "scale",
)


def seconds(value):
    return f"{1e3 * value:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def main(names):
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(GROUPS)}")
    for name in names or GROUPS:
        print(f"\n### {name.capitalize()}\n")
        print(
            "| job | lpmdp | baseline | its time | ratio | target | accuracy |\n|---|--:|---|--:|--:|--:|---|"
        )
        for row in import_module(f"benchmarks.{name}").rows():
            ratio = row.baseline_seconds / row.our_seconds
            target = (
                "" if row.target is None else f"{row.target:g}x" + " **missed**" * bool(ratio < row.target)
            )
            times = seconds(row.our_seconds), row.baseline, seconds(row.baseline_seconds)
            shown = f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"
            print(f"| {' | '.join((row.job, *times, shown, target, row.accuracy))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
