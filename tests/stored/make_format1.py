"""Write the format 1 fixtures and their answers into `format1/`.

Only commit 45a7210 writes format 1, so run this file with that commit on `PYTHONPATH`.
"""

import json
import shutil
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np

import tagjax

DIRECTORY = Path(__file__).parent / "format1"
TOPICS = ("baking", "programming", "music", "astronomy")
ALL_FIELDS = ("title", "text", "features", "label")
AUTOENCODER = {"hidden": 16, "code": 4, "epochs": 12, "batch_size": 64, "learning_rate": 1e-2}
NCF = {"embedding": 8, "epochs": 12, "batch_size": 64, "check_every": 3}

# Fixture name: model name, fields besides the tags, item count, settings.
TAGGERS = {
    "blend-tags": ("blend", (), 140, {}),
    "blend-text": ("blend", ("title", "text"), 140, {}),
    "blend-features": ("blend", ("features",), 140, {}),
    "blend-label": ("blend", ("label",), 140, {}),
    "blend-all": ("blend", ALL_FIELDS, 140, {}),
    "blend-no-ranker": ("blend", ALL_FIELDS, 40, {}),
    "blend-linear-features": ("blend", ("features", "label"), 140, {}),
    "knn-tags": ("knn", (), 140, {}),
    "knn-all": ("knn", ALL_FIELDS, 140, {}),
    "clare-text": ("clare", ("title", "text", "label"), 140, {}),
    "clare-features": ("clare", ("features", "label"), 140, {}),
    "clare-all": ("clare", ALL_FIELDS, 140, {}),
    "ease": ("ease", (), 140, {}),
    "popularity": ("popularity", (), 140, {}),
    "tr-aae": ("tr-aae", (), 140, AUTOENCODER),
    "mult-dae": ("mult-dae", (), 140, AUTOENCODER),
    "mult-vae": ("mult-vae", (), 140, AUTOENCODER),
    "ncf": ("ncf", (), 140, NCF),
}
# Fixture name: model name, settings, and the number of epochs before the interruption.
CHECKPOINTS = {
    "tr-aae-validation": ("tr-aae", AUTOENCODER, 5),
    "tr-aae-refit": ("tr-aae", AUTOENCODER, 14),
    "mult-vae-validation": ("mult-vae", AUTOENCODER, 5),
    "ncf-validation": ("ncf", NCF, 5),
}


def make_items(item_count, seed):
    """Return items whose tags, words and features depend, with noise, on their topic."""
    rng = np.random.default_rng(seed)
    items = []
    for index in range(item_count):
        topic_index = int(rng.integers(len(TOPICS)))
        topic = TOPICS[topic_index]
        numbers = rng.choice(8, rng.integers(2, 6), replace=False, p=np.arange(8, 0, -1) / 36)
        tags = [f"{topic}-{number}" for number in numbers]
        tags += [f"{rng.choice(TOPICS)}-7"] * (rng.random() < 0.2)
        features = rng.normal(size=4) + 2 * np.eye(4)[topic_index]
        words = ["internet", "internships", "Cafés", "北京烤鸭", "C++", "<b>loaves</b>", "R"]
        items.append(
            {
                "id": f"item{seed}-{index}",
                "tags": sorted(set(tags)),
                "title": f"{tags[0]} {rng.choice(words)}",
                "text": f"{tags[-1]} word{rng.integers(30)} {' '.join(rng.choice(words, 2))}",
                "features": features.round(2).tolist(),
                "label": topic,
            }
        )
    return items


def select_fields(items, fields):
    return [{key: item[key] for key in ("id", "tags", *fields) if key in item} for item in items]


def make_queries(training_items):
    """Return complete, partial and empty queries, and two that equal a training item."""
    queries = [item | {"tags": item["tags"][:-1]} for item in make_items(4, seed=1)]
    for index, field in enumerate(("tags", *ALL_FIELDS)):
        queries.append({"id": f"only-{field}", "tags": [], field: queries[index % 4][field]})
    return [*queries, {"id": "empty", "tags": []}, *training_items[:2]]


def compute_answers(tagger, queries):
    explain = tagger.name in ("blend", "clare")
    answers = {"top5": [r.to_dict() for r in tagger.suggest_all(queries, k=5, explain=explain)]}
    answers["top24"] = [result.to_dict() for result in tagger.suggest_all(queries[:2], k=24)]
    return answers | {"thresholds": tagger.thresholds}


def write_taggers(items, queries):
    for name, (model, fields, item_count, settings) in TAGGERS.items():
        max_kernel_items = 50 if name == "blend-linear-features" else 6_144
        with mock.patch("tagjax.models.blend.linear._KERNEL_ITEMS", max_kernel_items):
            tagger = tagjax.train(select_fields(items[:item_count], fields), model, **settings)
        tagger.save(DIRECTORY / f"{name}.model")
        answers = compute_answers(tagger, select_fields(queries, fields))
        yield name, answers | {"fields": fields}


def write_checkpoints(items, queries):
    data, queries = select_fields(items, ()), select_fields(queries, ())
    for name, (model, settings, epoch_count) in CHECKPOINTS.items():
        epochs = count(1)
        run = tagjax.Run(
            checkpoints=tagjax.Checkpoints(DIRECTORY / f"{name}.checkpoints"),
            should_stop=lambda epochs=epochs, last=epoch_count: next(epochs) == last,
        )
        try:
            tagjax.train(data, model, run=run, **settings)
        except tagjax.Interrupted:
            answers = compute_answers(tagjax.train(data, model, **settings), queries)
            yield name, answers | {"model": model, "settings": settings, "epochs": epoch_count}


def write_learners():
    features = np.random.default_rng(0).normal(size=(45, 3)).round(2)
    system = tagjax.distributions.System.from_counts(features[:40], np.exp(features[:40]))
    for name in tagjax.distributions.LEARNERS:
        predictor = tagjax.distributions.train(system, name)
        predictor.save(DIRECTORY / f"learner-{name}.model")
        predictions = predictor.predict(features[40:]).tolist()
        yield name, {"features": features[40:].tolist(), "predictions": predictions}


def write_recommenders():
    users = [f"user{index}" for index in range(6)]
    for name in tagjax.interactive.POLICIES:
        settings = {"neighbours": 2} if name != "random" else {}
        items = [f"item{index}" for index in range(30)]
        recommender = tagjax.interactive.Recommender(items, name, **settings)
        for step in range(24):
            shown = recommender.recommend(users[step % 6], 3)
            recommender.observe(users[step % 6], shown, shown[step % 3] if step % 5 else None)
        recommender.save(DIRECTORY / f"policy-{name}.model")
        yield name, {user: recommender.recommend(user, 4) for user in [*users, "new user"]}


def main():
    shutil.rmtree(DIRECTORY, ignore_errors=True)
    DIRECTORY.mkdir()
    items = make_items(140, seed=0)
    queries = make_queries(items)
    expected = {
        "items": items,
        "queries": queries,
        "taggers": dict(write_taggers(items, queries)),
        "checkpoints": dict(write_checkpoints(items, queries)),
        "learners": dict(write_learners()),
        "policies": dict(write_recommenders()),
    }
    for marker in DIRECTORY.rglob("commit_success.txt"):
        marker.write_text("")  # Orbax records the absolute path there, and never reads it
    (DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
