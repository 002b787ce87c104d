import pytest

import tagjax
from tagjax import Dataset, TagjaxError
from tests.support import TOPICS

ITEMS = "id,title,tags\na,Soup,tomatoes;soup\nb,Sauce,tomatoes\nc,Salad,tomato;salad\nd,Empty,\n"


def test_planted_wrong_tags_are_the_first_doubts(topics):
    tags = [topics.get_tags(row) for row in range(len(topics))]
    planted = {(str(row + 1), f"{TOPICS[(row + 1) % 4]}{row % 8}") for row in range(3, 400, 57)}
    for item_id, tag in planted:
        tags[int(item_id) - 1][-1] = tag
    changes = tagjax.audit(Dataset.from_lists(tags, texts=topics.texts, labels=topics.labels))
    assert {(change.id, change.tag) for change in changes if change.score > 0.5} == planted
    assert {change.action for change in changes} == {"remove"}
    scores = [change.score for change in changes]
    assert scores == sorted(scores, reverse=True)
    assert "its text does not name the tag" in changes[0].reason


def test_apply_carries_out_only_the_accepted_rows(cli, write, tmp_path):
    items, changes, output = write("items.csv", ITEMS), tmp_path / "c.csv", tmp_path / "out.csv"
    result = cli("audit", items, "-o", changes)
    assert "0 doubtful tags and 1 likely synonym." in result.stderr
    assert "Only synonyms are listed" in result.stderr
    accepted, rejected, (change,) = tagjax.read_decisions(changes)
    assert accepted == rejected == []
    assert change[:4] == ("", "tomato", "rename", "tomatoes")
    assert change.reason.startswith("The names are singular and plural")
    tagjax.write_changes(changes, [change], accept="yes")
    cli("apply", changes, items, "-o", output)
    assert output.read_text() == ITEMS.replace("tomato;", "tomatoes;")
    assert "holds 1 decision" in cli("audit", items, "-o", changes, status=2).stderr


def test_single_tag_gives_no_change():
    assert tagjax.audit(Dataset.from_lists([["a"]] * 4)) == []


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (Dataset.from_lists([[], []]), {}, "nothing to audit"),
        (Dataset.from_lists([["a"], ["b"]], ["1", "1"]), {}, "2 items have the id"),
        (Dataset.from_lists([["a"]]), {"min_score": 2}, "min_score"),
        (Dataset.from_lists([["a"]]), {"language": "German"}, "ISO 639"),
    ],
)
def test_invalid_input_is_refused(data, options, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.audit(data, **options)
