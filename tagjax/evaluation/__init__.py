"""Comparing and tuning models, running experiments, and reporting the results."""
