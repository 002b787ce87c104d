"""Named data sets: `load("lastfm")`, and the synthetic `sample()`."""

from tagjax.datasets.catalog import load, names
from tagjax.datasets.synthetic import sample

__all__ = ["load", "names", "sample"]
