"""Aliases, stop lists and frequency filters."""

import pytest

import tagjax
from tagjax import TagjaxError
from tests.support import list_items


def test_clean_logs_dropped_counts(write, caplog):
    data = tagjax.read(
        [{"tags": tags} for tags in (["js", "todo"], ["JavaScript", "js", "rare"], ["todo"])]
    )
    aliases = write("aliases.csv", "\ufeffJS;ecmascript\r\necmascript;JavaScript\r\n")
    cleaned = tagjax.clean(
        data, aliases=aliases, stop_tags=write("stop", "TODO\n"), min_tag_count=2, min_item_tags=1
    )
    assert list_items(cleaned) == [("1", ["JavaScript"]), ("2", ["JavaScript"])]
    assert "stop list dropped 1 tag, 2 pairs and 0 items" in caplog.text
    assert "counts dropped 1 tag, 1 pair and 1 item" in caplog.text
    with pytest.raises(TagjaxError, match="cycle"):
        tagjax.clean(data, aliases={"a": "b", "b": "a"})
