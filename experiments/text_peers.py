"""Omikuji and fastText, behind one interface: `fit(data)`, then `rank(titles, texts)`.

Each sees a title eight times, as tagjax's word counts do.
"""

import os
import re
import tempfile
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from tagjax.data.text import TITLE_WEIGHT, strip_html


def build_documents(titles, texts):
    return [
        f"{title} " * int(TITLE_WEIGHT) + strip_html(text)
        for title, text in zip(titles, texts, strict=True)
    ]


@contextmanager
def suppress_output():
    """Omikuji draws a progress bar for every item, and a slow terminal would count against it."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "w") as null_device:
        for stream in saved:
            os.dup2(null_device.fileno(), stream)
    try:
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def iterate_rows(matrix):
    for first, last in pairwise(matrix.indptr):
        yield matrix.indices[first:last].tolist(), matrix.data[first:last].tolist()


class Omikuji:
    """Bonsai's settings, on scikit-learn's tf-idf."""

    grid = tuple({"ngrams": n, "c": c} for n in (1, 2) for c in (1.0, 3.0))

    def __init__(self, ngrams, c):
        self.c = c
        self.vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2, ngram_range=(1, ngrams))

    def fit(self, data):
        import omikuji

        x = self.vectorizer.fit_transform(build_documents(data.titles, data.texts)).sorted_indices()
        settings = omikuji.Model.default_hyper_param()
        settings.cluster_balanced, settings.cluster_k, settings.max_depth = False, 100, 3
        settings.linear_c = self.c
        with tempfile.NamedTemporaryFile("w") as file:
            print(*x.shape, data.tags.shape[1], file=file)
            for (tags, _), words in zip(iterate_rows(data.tags), iterate_rows(x), strict=True):
                print(",".join(map(str, tags)), *map("{}:{:.4f}".format, *words), file=file)
            file.flush()
            with suppress_output():
                self.model = omikuji.Model.train_on_data(file.name, settings)
        return self

    def rank(self, titles, texts):
        x = self.vectorizer.transform(build_documents(titles, texts))
        predictions = (
            self.model.predict(list(zip(*row, strict=True)), top_k=5) for row in iterate_rows(x)
        )
        return np.array([[tag for tag, _ in top_tags] for top_tags in predictions])


class FastText:
    grid = (
        {"epoch": 10, "lr": 1.0},
        {"epoch": 25, "lr": 0.5},
        {"epoch": 25, "lr": 1.0},
        {"epoch": 25, "lr": 1.0, "wordNgrams": 2},
    )

    def __init__(self, **settings):
        self.settings = settings

    @staticmethod
    def format_lines(titles, texts):
        return [
            " ".join(re.findall(r"\w+", text.lower())) for text in build_documents(titles, texts)
        ]

    def fit(self, data):
        import fasttext

        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            lines = self.format_lines(data.titles, data.texts)
            for (tags, _), line in zip(iterate_rows(data.tags), lines, strict=True):
                print(*(f"__label__{tag}" for tag in tags), line, file=file)
            file.flush()
            self.model = fasttext.train_supervised(
                file.name, minCount=2, thread=2, verbose=0, **self.settings
            )
        return self

    def rank(self, titles, texts):
        labels, _ = self.model.predict(self.format_lines(titles, texts), k=5)
        return np.array([[int(label.removeprefix("__label__")) for label in row] for row in labels])
