import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagjax.data.tag_mentions import INFLECTED_WEIGHT, PARTIAL_WEIGHT, MentionFinder
from tagjax.data.text import TextAnalyzer

ANALYZER = TextAnalyzer()


def count_in_text(labels, text, *arguments):
    finder = MentionFinder(labels, *arguments, analyzer=ANALYZER)
    return finder.count_mentions(ANALYZER.tokenize([""], [text])).toarray()[0].tolist()


@pytest.mark.parametrize(("subwords", "compound_count"), [(True, PARTIAL_WEIGHT), (False, 0)])
def test_tag_names_are_found_regardless_of_spacing_and_within_one_field(subwords, compound_count):
    analyzer = TextAnalyzer(subwords=subwords)
    names = ["Social-Networks", "socialnetwork", "C++", "北京大学", "work", "!!", ""]
    titles = ["A social network", "Being social", ""]
    texts = ["social_networks, C++ and c", "network homework", "我在北京大学 work. Works social"]
    tokens = analyzer.tokenize(titles, texts)
    expected = np.array([[9, 9, 1, 0, 0, 0, 0], [0] * 7, [0, 0, 0, 1, 2, 0, 0]], float)
    expected[:2, 4] = np.array([9, 2]) * compound_count
    actual = MentionFinder(names, analyzer=analyzer).count_mentions(tokens)
    np.testing.assert_array_equal(actual.toarray(), expected)


@pytest.mark.parametrize(
    ("label", "text", "expected"),
    [
        ("Bank <Finanzwesen>", "die Bank, die Banken", 1 + INFLECTED_WEIGHT),
        ("Mercury (planet)", "mercury", 1),
        ("Neuronales Netz", "mit neuronalen Netzen", 1),
        ("freezing", "can I freeze it", INFLECTED_WEIGHT),
        ("machinelearning", "machine learning", 1),
        ("Käse", "Kaese, KASE", 1 + INFLECTED_WEIGHT),
        ("Rechnung", "Rech\xadnung", 1),
        ("Vertrag", "Mietverträge", PARTIAL_WEIGHT),
        ("Vertrag", "Vertragsrecht", PARTIAL_WEIGHT),
        ("Hefe", "Trockenhefe", PARTIAL_WEIGHT),
        ("Hefe", "Hefeteig", PARTIAL_WEIGHT),
        ("김치", "김치와", 1),
        ("ข้าว", "กินข้าวแล้ว", 1),
        ("🍕", "so🍕good", 1),
        ("wine", "win a wing", 0),
        ("rot", "carrot", 0),
    ],
)
def test_label_is_matched_in_any_form(label, text, expected):
    assert count_in_text([label], text) == [expected]


def test_exact_label_outweighs_a_label_with_the_same_stem():
    assert count_in_text(["Bär", "Bar"], "Bär") == [1, PARTIAL_WEIGHT]
    assert count_in_text(["freezer", "freezing"], "freezers") == [1, PARTIAL_WEIGHT]


def test_compound_mentions_its_longest_head():
    assert count_in_text(["Sicherung", "Versicherung"], "Reiseversicherung") == [0, PARTIAL_WEIGHT]


def test_labels_of_one_tag_count_once_at_each_position():
    labels, tag_ids = ["Computer", "computers", "Rechner", "Maus"], np.array([2, 2, 2, 0])
    assert count_in_text(labels, "computer Rechner", tag_ids, 4) == [0, 0, 2, 0]


def test_no_label_or_no_text_gives_no_mention():
    assert count_in_text([], "words") == []
    assert count_in_text(["word"], "") == [0]


@given(st.text(st.characters(exclude_characters="<>()&"), max_size=8))
def test_any_label_with_a_word_is_found_in_itself(label):
    if 0 < len(ANALYZER.split_words(label)) <= 4:
        assert count_in_text([label], label)[0] >= 1
