"""Label distribution learning: from features, predict the degree to which each label applies."""

from tagjax.distributions.cross_validation import cross_validate
from tagjax.distributions.dataset import System
from tagjax.distributions.kernel import Kernel
from tagjax.distributions.learner import Learner
from tagjax.distributions.maxent import MaxEnt
from tagjax.distributions.measures import MEASURES
from tagjax.distributions.predictor import LEARNERS, Predictor, load, train
from tagjax.distributions.reader import read_system as read
from tagjax.distributions.simple import KNN, Mean

__all__ = [
    "KNN",
    "LEARNERS",
    "MEASURES",
    "Kernel",
    "Learner",
    "MaxEnt",
    "Mean",
    "Predictor",
    "System",
    "cross_validate",
    "load",
    "read",
    "train",
]
