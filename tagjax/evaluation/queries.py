"""Encoding one split for the models that are compared on it, with the same tags hidden."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.embedder import ProgressReporter
from tagjax.data.encoder import Encoder
from tagjax.data.splits import HeldOut, mask_tags
from tagjax.errors import TagjaxError
from tagjax.evaluation.partition import partition
from tagjax.tagging.encoder_options import EncoderOptions


class EncodedSplit(NamedTuple):
    """A split in the ids of one encoder.

    Attributes:
        encoder: maps tags, words and labels to ids.
        train: the training items.
        test: the test queries and their hidden tags.
    """

    encoder: Encoder
    train: Encoded
    test: HeldOut


@dataclass(eq=False)
class Split:
    """The training and test items of one split. Each encoding of them is computed once.

    Attributes:
        train, test: the items. Their ids are their row indices in the whole data set.
        seed: selects the hidden tags.
        cold: whether every tag is hidden.
        tag_counts: the number of tags of each tagged item of the whole data set.
        options: the vocabulary, language and embedder of every encoder.
    """

    train: Dataset
    test: Dataset
    seed: int
    cold: bool
    tag_counts: np.ndarray
    options: EncoderOptions
    _encodings: dict[tuple[frozenset[str], bool], EncodedSplit] = field(default_factory=dict)

    @classmethod
    def create(
        cls,
        data: Dataset,
        seed: int,
        cold: bool,
        test_all: bool = False,
        options: EncoderOptions | None = None,
    ) -> Self:
        """Split a data set.

        Args:
            data: all items, after `options.match_tags`. Its order of tags makes every encoder
                hide the same ones.
            seed: selects the test items and the hidden tags.
            cold: whether every tag is hidden.
            test_all: test every tagged item, for models that are already trained.
            options: the vocabulary, language and embedder.

        Returns:
            The split.
        """
        numbered = replace(data, ids=np.arange(len(data)))
        tagged_rows = np.flatnonzero(data.tags_per_item)
        train, test = (
            (numbered, numbered.take(tagged_rows)) if test_all else partition(numbered, seed)
        )
        return cls(
            train, test, seed, cold, data.tags_per_item[tagged_rows], options or EncoderOptions()
        )

    def encode(
        self,
        inputs: Collection[str],
        include_unused_tags: bool = False,
        progress: ProgressReporter | None = None,
    ) -> EncodedSplit:
        """Return the split in the ids of an encoder of `train`; see `Encoder.fit`."""
        optional_inputs = frozenset(inputs) - {"tags", "label"}  # those two are always encoded
        key = (optional_inputs, include_unused_tags and self.options.vocabulary is not None)
        if key not in self._encodings:
            self._encodings[key] = self._fit_encoder(*key, progress)
        return self._encodings[key]

    def encode_with(
        self, encoder: Encoder, progress: ProgressReporter | None = None
    ) -> tuple[HeldOut, np.ndarray]:
        """Translate the queries and hidden tags that `encode` gives into another encoder's ids.

        Args:
            encoder: the encoder of a trained model.
            progress: reports its embedder's progress.

        Returns:
            The test queries, and the number of training items for each column of their `hidden`.
        """
        reference = self.encode(())
        is_unseen = reference.encoder.find_tag_ids(self.test.tag_names) < 0
        unseen_names = [self.test.tag_names[column] for column in np.flatnonzero(is_unseen)]
        tag_names = [*reference.encoder.tag_names, *unseen_names]
        hidden = replace(self.test, tags=reference.test.hidden, tag_names=tag_names)
        revealed = replace(hidden, tags=reference.encoder.encode_all_tags(self.test) - hidden.tags)
        training_tags = reference.encoder.encode_all_tags(self.train)
        train = replace(self.train, tags=training_tags, tag_names=tag_names)

        queries = encoder.encode(revealed, progress)
        test = replace(
            reference.test,
            queries=replace(queries, label=None),
            hidden=encoder.encode_all_tags(hidden),
            labels=_number_unseen_labels(queries, self.test),
        )
        return test, encoder.encode_all_tags(train).sum(axis=0)

    def _fit_encoder(
        self, inputs: frozenset[str], include_unused_tags: bool, progress: ProgressReporter | None
    ) -> EncodedSplit:
        encoder, train = self.options.fit_encoder(self.train, inputs, include_unused_tags, progress)
        items = replace(encoder.encode(self.test, progress), evidence_only=train.evidence_only)
        rng = np.random.default_rng([self.seed, 2])
        test = mask_tags(items, rng, self.cold, all_tags=encoder.encode_all_tags(self.test))
        if not self.cold and not test.revealed.any():
            raise TagjaxError(
                "No test item has two tags, so none can be partly hidden. Use --cold with a model "
                "that reads text, such as blend, or check --tag-separator."
            )
        test = replace(test, labels=_number_unseen_labels(items, self.test))
        return EncodedSplit(encoder, train, test)


def _number_unseen_labels(encoded: Encoded, items: Dataset) -> np.ndarray | None:
    """A label that the encoder does not know gets a new id, so that it counts as a miss."""
    if encoded.label is None or items.labels is None:
        return None
    labels = encoded.label.copy()
    is_unseen = (labels < 0) & (items.labels != "")
    _, unseen_ids = np.unique(items.labels[is_unseen], return_inverse=True)
    labels[is_unseen] = encoded.n_labels + unseen_ids
    return labels
