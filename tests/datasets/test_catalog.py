import pytest

import tagjax
from tests.support import list_items


@pytest.mark.parametrize(
    ("name", "counts", "inputs"),
    [
        ("lastfm", (6_309, 2_213, 85_285, 0), {"tags"}),
        ("citeulike-a", (11_385, 7_383, 176_213, 0), {"tags", "text"}),
        ("citeulike-t", (17_435, 8_297, 200_572, 0), {"tags", "text"}),
        ("stackexchange", (41_803, 1_987, 100_675, 4), {"tags", "text"}),
        ("bibtex", (7_395, 159, 17_762, 0), {"tags", "features"}),
    ],
)
def test_load_returns_published_counts(real_data, caplog, name, counts, inputs):
    data = real_data(name)
    assert (tuple(data.counts().values()), data.inputs) == (counts, inputs)
    assert "Terms:" in caplog.text
    if name == "bibtex":
        assert (data.features.shape[1], len(data.test_rows)) == (1_836, 2_515)


def test_sample_is_seeded_and_named_synthetic():
    data = tagjax.datasets.load("sample")
    assert len(data) == 2_000 and "synthetic" in data.name
    assert (
        list_items(data)
        == list_items(tagjax.datasets.sample())
        != list_items(tagjax.datasets.sample(seed=1))
    )
    assert not any({"vegan", "beef"} <= set(tags) for _, tags in list_items(data))
