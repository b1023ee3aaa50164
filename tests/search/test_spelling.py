import pytest

from jaxnets import search
from jaxnets.search.arrays import StringArray
from jaxnets.search.spelling import WordMatcher


def make_matcher(**counts):
    words = sorted(counts)
    return WordMatcher(StringArray.from_strings(words), [counts[word] for word in words])


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("brnach", "branch"),
        ("comit", "commit"),  # the more frequent of two words at distance 1
        ("asyncronus", "asynchronous"),
        ("ranch", "branch"),
        ("rbanch", "branch"),
        ("branchxy", None),  # too short for two edits
        ("cta", None),
        ("branch1", None),
    ],
)
def test_correct_word(word, expected):
    matcher = make_matcher(branch=3, commit=9, comet=1, asynchronous=1, cat=5)
    assert matcher.correct_word(word) == expected


def test_split_compound():
    matcher = make_matcher(arbeit=3, platz=2, read=1, only=1)
    assert matcher.split_compound("readonly", allow_linking=False) == ["read", "only"]
    assert matcher.split_compound("arbeitsplatz", allow_linking=True) == ["arbeit", "platz"]
    assert matcher.split_compound("arbeitsplatz", allow_linking=False) == []


def test_find_compounds_requires_another_part():
    matcher = make_matcher(haus=9, hauses=4, haustür=2, rathäuser=3, chaussee=1)
    assert matcher.find_compounds("haus") == ["rathäuser", "haustür"]


def test_only_unknown_words_are_corrected():
    index = search.index({"a": "the settings of a branch", "b": "the brunch menus"}, ranker="bm25")
    query = index.analyzer.analyze_query("Setings branches brunch", index.lexicon)
    assert query.corrections == {"setings": "settings"}
    assert index.query("setings")[0].id == "a"
    assert index.analyzer.analyze_query("setings", index.lexicon, spelling=False).corrections == {}
