"""The scripts behind BENCHMARKS.md. Run each from the root, as `python -m experiments.NAME`."""
