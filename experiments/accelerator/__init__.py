"""The accelerator figures of BENCHMARKS.md, each beside its strongest PyTorch peer.

    python -m experiments.accelerator -o DIRECTORY

It needs only a checkout, JAX's libraries and PyTorch. docs/benchmarking.md describes the method.
"""
