"""Timings of lpmdp beside plain baselines. Run them with `python -m benchmarks`."""
