from dataclasses import replace

import pytest

from tagjax import TagjaxError
from tagjax.data.dataset import to_object_array
from tagjax.evaluation.partition import partition
from tests.support import make_topic_dataset


def test_identical_texts_and_groups_stay_on_one_side():
    texts = (f"Text {row // 2}" if row % 2 else f"text {row // 2} " for row in range(300))
    groups = (str((row + 1) // 3) for row in range(300))
    data = make_topic_dataset(300)
    data = replace(data, texts=to_object_array(texts), groups=to_object_array(groups))
    train, test = partition(data, 0)
    assert len(train) + len(test) == 300 and 60 <= len(test) < 70
    assert not set(train.groups) & set(test.groups)
    assert not {text.split()[1] for text in train.texts} & {text.split()[1] for text in test.texts}


def test_time_split_tests_the_newest_items():
    times = to_object_array(f"{2100 - row}-01-31" for row in range(100))
    data = replace(make_topic_dataset(100), times=times)
    data.texts[0] = data.texts[99]
    train, test = partition(data, 0)
    assert (list(test.ids), list(train.ids)) == (list(data.ids[1:20]), list(data.ids[20:]))
    with pytest.raises(TagjaxError, match="'01/02/2024' is ambiguous"):
        partition(replace(data, times=to_object_array(["01/02/2024"] * 100)), 0)
