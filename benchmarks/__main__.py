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
ON_REQUEST = ("search", "tightness")  # these take many minutes on all cores, and have tables of their own


def seconds(value):
    return f"{1e3 * value:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def main(names):
    if unknown := set(names) - {*GROUPS, *ON_REQUEST}:
        sys.exit(f"unknown benchmark {unknown.pop()}; choose from {', '.join(GROUPS + ON_REQUEST)}")
    for name in names or GROUPS:
        print(f"\n### {name.capitalize()}\n")
        if name in ON_REQUEST:
            for line in import_module(f"benchmarks.{name}").table():
                print(line, flush=True)
            continue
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
