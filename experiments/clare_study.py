"""Where joint learning helps: CLARE against separate ridge models and a linear SVM, cold, on
stackexchange, with 1%, 10% and all of the training items.
The fits are stored under runs/clare, and a rerun resumes them."""

import json
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.svm import LinearSVC

import tagjax
from experiments.common import RUNS, compute_mean, print_markdown_table, select_rows
from tagjax.evaluation.partition import partition
from tagjax.models import CLARE, Model
from tagjax.training.fit import search_hyperparameter

# name: percent of the training items, the fraction given a random extra tag, and the seeds
CONDITIONS = {
    "1%": (1, 0.0, (0, 1, 2)),
    "10%": (10, 0.0, (0,)),
    "100%": (100, 0.0, (0,)),
    "3%, stray tags": (3, 0.5, (0, 1, 2)),
}


@dataclass(frozen=True, kw_only=True)
class LinearSVM(Model):
    """One-vs-rest SVMs on every word. C is selected on validation items."""

    c: float | None = None
    inputs = ("text",)

    def fit(self, key, data, run):
        x = data.words.astype(float)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)

        def fit_column(c, y):
            if not y.any():
                return np.append(np.zeros(x.shape[1]), -2)
            fit = LinearSVC(C=c, random_state=0).fit(x, y)
            return np.append(fit.coef_, fit.intercept_)

        def fit_all_columns(c):
            tags = (row.toarray().ravel() for row in data.tags.T.tocsr())
            targets = {"tags": tags, "labels": np.eye(data.n_labels)[data.label].T}
            return {
                name: jnp.asarray(
                    np.float32(Parallel(-1)(delayed(fit_column)(c, y) for y in target_columns)).T
                )
                for name, target_columns in targets.items()
            }

        values = [self.c] if self.c else [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8]
        c, params = search_hyperparameter(self, fit_all_columns, values, data, run)
        return params, {"chosen": {"c": c}}

    def score(self, params, batch):
        return tagjax.ops.matmul(batch.words, params["tags"]) + params["tags"][-1]

    def score_labels(self, params, batch):
        return tagjax.ops.matmul(batch.words, params["labels"]) + params["labels"][-1]


MODELS = {
    "clare-frequency": CLARE(graph="frequency"),
    "clare-binary": CLARE(graph="binary"),
    "ridge": CLARE(alpha=0),  # with no group penalty, every column is its own ridge regression
    "svm": LinearSVM(),
}
METRICS = ("precision@1", "recall@5", "accuracy", "macro_f1")


def compare_models(data, models, percent, noise_fraction, seed):
    train, test = partition(data, seed)
    rng = np.random.default_rng(seed)
    train = train.take(np.sort(rng.permutation(len(train))[: len(train) * percent // 100]))
    rows = np.flatnonzero(rng.random(len(train)) < noise_fraction)
    pairs = (rows, rng.choice(train.tags.indices, len(rows)))
    noise = sparse.csr_array((np.ones(len(rows), np.float32), pairs), train.tags.shape)
    experiment = {
        "data": {"source": replace(train, tags=train.tags.maximum(noise)), "test": test},
        "models": {name: {"model": model} for name, model in models.items()},
        "seeds": [seed],
        "ks": [1, 5],
        "cold": True,
    }
    return tagjax.run_experiment(experiment, RUNS / "clare" / f"{percent}-{seed}").rows


def main():
    data, models = tagjax.datasets.load("stackexchange"), dict(MODELS)
    table = [["training items", "model", "P@1", "Recall@5", "accuracy", "macro-F1"]]
    for condition, (percent, noise_fraction, seeds) in CONDITIONS.items():
        selected = {
            name: model for name, model in models.items() if name != "svm" or not noise_fraction
        }
        rows = []
        for seed in seeds:
            rows += compare_models(data, selected, percent, noise_fraction, seed)
        for name in selected:
            means = [compute_mean(select_rows(rows, model=name), key) for key in METRICS]
            table.append([condition, name, *(f"{mean:.3f}" for mean in means)])
        if percent == 10:  # a fit of 2,000 SVMs on all items takes minutes, so it reuses this C
            (svm_row,) = select_rows(rows, model="svm")
            models["svm"] = LinearSVM(**json.loads(svm_row["settings"]))
    print_markdown_table(table)


if __name__ == "__main__":
    main()
