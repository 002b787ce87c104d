"""Printing what to expect of a trained model."""

from typing import TYPE_CHECKING

from tagjax.cli.terminal import print_line, print_table

if TYPE_CHECKING:
    from tagjax.tagging.tagger import Tagger

_TITLES = {"recall@5": "Recall@5", "precision@5": "P@5", "ndcg@5": "NDCG@5", "map@5": "MAP@5"}


def print_quality(tagger: "Tagger") -> None:
    """Print the validation metrics of `tagger` as a table, and then in plain words."""
    quality = tagger.quality
    if quality is None:
        if tagger.model.get_settings().get("validation") == 0:
            print_line("Quality was not measured, since the setting validation is 0.")
        else:
            print_line(
                "There was too little data to measure quality: it takes 100 items with 2+ tags."
            )
        return
    hidden = "all" if quality.cold else "a fifth"
    print_line(
        f"On {quality.items:,} held-out validation items, with {hidden} of their tags hidden:"
    )
    rows = [["", *_TITLES.values()]]
    for name, metrics in ((tagger.name, quality.model), ("popularity", quality.popularity)):
        rows.append([name, *(f"{metrics[key]:.3f}" for key in _TITLES)])
    print_table(rows)
    if "accuracy" in quality.model:
        print_line(f"Label accuracy: {quality.model['accuracy']:.3f}")
    if "precision@1" in quality.model:
        print_line(
            f"The first suggestion is right for {quality.model['precision@1']:.0%} of items."
        )
    if tagger.thresholds is not None:
        _print_apply_summary(tagger.thresholds, quality.model)


def _print_apply_summary(thresholds: dict[str, float | None], metrics: dict[str, float]) -> None:
    if thresholds["untagged"] is None:
        print_line("`tagjax apply` adds no tags to untagged items: no score is precise enough.")
    else:
        threshold = thresholds["untagged"]
        print_line(f"`tagjax apply` adds tags to untagged items from a score of {threshold:.2f}.")
        if "applied_precision" in metrics:
            print_line(
                f"It tags {metrics['applied_coverage']:.0%} of such items, and of the tags that it "
                f"adds, {metrics['applied_precision']:.0%} are right."
            )
    if thresholds["tagged"] is not None:
        print_line(
            "With --all-items, it also adds tags to tagged items from a score of "
            f"{thresholds['tagged']:.2f}."
        )
