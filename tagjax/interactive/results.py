"""The results of simulating one policy, and of comparing several."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True, eq=False)
class Simulation:
    """The outcome of several runs of one policy.

    Attributes:
        metadata: "data", "users", "items", "policy", "settings", "n", "runs" and "seed".
        browses: int[runs, users], the number of items that each user browsed.
        interests: int[users], the number of items that each user is interested in.
        diversity: float[runs], the fraction of items that any user browsed.
    """

    metadata: dict[str, Any]
    browses: np.ndarray
    interests: np.ndarray
    diversity: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        """float[runs]: the recall of the system, Σ browses / Σ interests."""
        return self.browses.sum(axis=1) / self.interests.sum()

    @property
    def user_recall(self) -> np.ndarray:
        """float[runs, users]: browses / interests; NaN for a user with no interests."""
        return self.browses / np.where(self.interests > 0, self.interests, np.nan)

    def recall_by_round(self) -> np.ndarray:
        """Return float[rounds]: the recall of the system after each round, averaged over runs."""
        # A user browses once per round until leaving.
        browses_by_round = self.browses.size - np.bincount(self.browses.ravel()).cumsum()
        return browses_by_round.cumsum() / len(self.browses) / self.interests.sum()

    def compute_run_metrics(self) -> dict[str, np.ndarray]:
        """Return float[runs] for "recall", "user_recall", "diversity" and "visit_length"."""
        return {
            "recall": self.recall,
            "user_recall": np.nanmean(self.user_recall, axis=1),
            "diversity": self.diversity,
            "visit_length": self.browses.mean(axis=1) + 1,
        }

    def summary(self) -> dict[str, Any]:
        """Summarise the runs in JSON-serializable form.

        Returns:
            `metadata`, the mean of each metric of `compute_run_metrics`, and under "intervals" each
            metric's 95% t interval as [low, high]. One run has no intervals.
        """
        return self.metadata | _summarise_runs(self.compute_run_metrics())


@dataclass(frozen=True, eq=False)
class PolicyComparison(Mapping[str, Simulation]):
    """A mapping from each policy's name to its `Simulation`, all on the same data and seeds.

    Attributes:
        simulations: the simulations, in the order in which the policies were given.
    """

    simulations: dict[str, Simulation]

    def __getitem__(self, name: str) -> Simulation:
        return self.simulations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.simulations)

    def __len__(self) -> int:
        return len(self.simulations)

    def summary(self) -> dict[str, Any]:
        """Summarise the comparison in JSON-serializable form.

        Returns:
            Under "policies", each `Simulation.summary` by name. Under "best", the name with the
            highest mean recall. Under "differences", for every other name, the mean of its metrics
            minus the best policy's, with 95% t "intervals" that pair the runs by seed.
        """
        best_name = max(self, key=lambda name: self[name].recall.mean())
        best_metrics = self[best_name].compute_run_metrics()
        differences = {}
        for name, simulation in self.items():
            if name != best_name:
                metrics = simulation.compute_run_metrics()
                gaps = {metric: metrics[metric] - best_metrics[metric] for metric in metrics}
                differences[name] = _summarise_runs(gaps)
        policies = {name: simulation.summary() for name, simulation in self.items()}
        return {"policies": policies, "best": best_name, "differences": differences}


def _summarise_runs(metrics: dict[str, np.ndarray]) -> dict[str, Any]:
    means = {name: float(values.mean()) for name, values in metrics.items()}
    intervals = {}
    for name, values in metrics.items():
        if len(values) > 1:
            standard_error = values.std(ddof=1) / len(values) ** 0.5
            half_width = float(stdtrit(len(values) - 1, 0.975) * standard_error)
            intervals[name] = [means[name] - half_width, means[name] + half_width]
    return means | {"intervals": intervals}
