"""Interactive recommendation: policies that learn while they serve, and a simulator for them."""

from tagjax.interactive.bandit import Bandit
from tagjax.interactive.interactions import Interactions
from tagjax.interactive.interactions import read_interactions as read
from tagjax.interactive.neighbours import KNN, Hybrid
from tagjax.interactive.policy import Policy, Random, select_masked_top_k
from tagjax.interactive.recommender import Recommender
from tagjax.interactive.registry import POLICIES
from tagjax.interactive.results import PolicyComparison, Simulation
from tagjax.interactive.simulator import simulate

__all__ = [
    "KNN",
    "POLICIES",
    "Bandit",
    "Hybrid",
    "Interactions",
    "Policy",
    "PolicyComparison",
    "Random",
    "Recommender",
    "Simulation",
    "read",
    "select_masked_top_k",
    "simulate",
]
