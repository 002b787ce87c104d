"""Completing tags."""

from tagjax import Dataset, Encoder
from tagjax.data.vocabulary import TagVocabulary, VocabularyEntry
from tagjax.server.completion import TagCompleter


def test_completions_are_ranked_by_kind_of_match_and_then_popularity():
    tags = [["scream", "ice-cream", "creamy"], ["scream", "ice-cream", "creamy", "cream tea"]]
    encoder, _ = Encoder.fit(Dataset.from_lists([*tags, ["Crème", "cream"]]), ["tags"])
    completer = TagCompleter(encoder, other_tags=["CREAM", "creamer"])
    expected = ["cream", "creamy", "cream tea", "creamer", "ice-cream", "scream"]
    assert [completion.tag for completion in completer.complete("Cream")] == expected
    assert [completion.tag for completion in completer.complete("creme")] == ["Crème"]
    assert [completion.tag for completion in completer.complete("ice c")] == ["ice-cream"]
    assert completer.complete(" ") == completer.complete(".*") == []


def test_any_label_of_unused_vocabulary_entry_completes():
    entries = [VocabularyEntry(f"urn:{i}", [("en", f"Subject {i}")]) for i in range(1_000)]
    entries.append(VocabularyEntry("urn:cat", [("en", "Cats"), ("de", "Katzen")], ["Felines"]))
    data = Dataset.from_lists([["urn:5"]])
    encoder, _ = Encoder.fit(data, ["tags"], TagVocabulary.from_entries(entries), "en")
    completer = TagCompleter(encoder)
    assert completer.complete("feli") == [("urn:cat", "Cats", "Felines")]
    assert completer.complete("katz") == [("urn:cat", "Cats", "Katzen")]
    assert [len(completer.complete("subj")), completer.complete("subj")[0].tag] == [8, "urn:5"]
