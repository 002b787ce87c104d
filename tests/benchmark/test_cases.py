import pytest

from tagjax.benchmark.cases import CaseGrid
from tagjax.benchmark.report import format_label

DEFAULTS = {
    "sizes": ["small"],
    "items": None,
    "tags": None,
    "batch_sizes": [],
    "compute": "float32",
    "device_count": 1,
    "sweep": False,
}


def list_rows(names=(), models=(), **options):
    return [case.description for case in CaseGrid(**DEFAULTS | options).list_cases(names, models)]


@pytest.mark.parametrize(
    ("names", "models", "expected"),
    [
        (["top-k"], [], ["top-k"]),
        (["tr-aae-step"], [], ["tr-aae step"]),
        (["blend", "ease"], [], ["blend fit", "blend top-k", "ease"]),
        ([], ["ncf"], ["ncf step", "ncf epoch", "ncf top-k"]),
        (["top-k"], ["knn", "clare"], ["knn top-k", "clare top-k"]),
    ],
)
def test_workload_selection(names, models, expected):
    assert [row["name"] for row in list_rows(names, models)] == expected


def test_custom_shape_replaces_only_the_dimensions_that_a_workload_has():
    rows = {
        row["name"]: row
        for row in list_rows(["tr-aae", "admm", "blend"], items=3_000, tags=70, batch_sizes=[32])
    }
    assert rows["tr-aae step"]["shape"] == {"items": 32, "tags": 70}
    assert rows["admm"]["shape"] == {"features": 100, "tags": 70, "labels": 8}
    assert rows["blend top-k"]["shape"] == {"items": 3_000, "tags": 70, "queries": 2_000}
    assert {row["size"] for row in rows.values()} == {"custom"}


def test_sweep_has_unique_labels_and_no_batch_larger_than_the_data():
    rows = list_rows(sweep=True)
    assert {row["batch_size"] for row in rows} == {64, 256, 1_000}
    assert len({format_label(row) for row in rows}) == len(rows) >= 6


def test_option_without_effect_is_reported(caplog):
    list_rows(["ease"], batch_sizes=[32])
    assert caplog.messages == ["batch_size has no effect on ease."]
