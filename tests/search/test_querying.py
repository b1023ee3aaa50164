"""Hits, passages, phrases, exclusions and spelling."""

import pickle

import pytest
from search_collections import get_ids, write_files

from jaxnets import search
from jaxnets.errors import InputWarning
from jaxnets.search.analysis import Analyzer
from jaxnets.search.query_syntax import ParsedQuery, parse_query
from jaxnets.search.snippets import extract_snippet

GUIDE = "# Café guide\n\nÉclairs first.\n\n## Brewing\n\nSteep the leaves.\n\n## Storage\n\nKeep the leaves dry."
DRINKS = {
    "scattered": "brew, brew it cold, cold, cold coffee, coffee",
    "exact": "a long note on many things, among them Cold-Brew, tea, cocoa, lemonade, water and juice",
    "milk": "coffee with milk",
    "archive": "run tar -xzf on the archive",
    "both": "iced coffee is not cold brew, whatever the many menus of the many cafés in town may claim",
}


@pytest.fixture(scope="module")
def drinks():
    return search.index(DRINKS, ranker="bm25")


def test_hit_has_its_passage_span_and_heading():
    write_files({"notes/kitchen.md": GUIDE, "notes/other.md": "Nothing here."})
    index = search.index("notes", ranker="bm25")
    (hit,) = index.query("dry leaves")
    id, score, snippet = hit
    assert (id, score, snippet) == ("notes/kitchen.md", hit.score, "## Storage Keep the leaves dry.")
    assert hit.heading == "Storage"
    assert index[id][slice(*hit.span)] == hit.passage == "## Storage\n\nKeep the leaves dry."
    assert pickle.loads(pickle.dumps(hit)).to_dict() == hit.to_dict()
    assert [hit.heading for hit in index.query("dry leaves", passages=True)] == ["Storage", "Brewing"]
    assert index.query("dry leaves", snippets=False)[0].to_dict() == hit.to_dict() | {"snippet": ""}


@pytest.mark.parametrize("context_word", ["kitchen", "guide"])
def test_file_name_and_title_count_for_every_passage(context_word):
    write_files({"notes/kitchen.md": GUIDE, "notes/other.md": "Nothing here."})
    assert len(search.index("notes", ranker="bm25").query(context_word, passages=True)) == 3


def test_documents_with_the_phrase_rank_first(drinks):
    assert get_ids(drinks.query("cold brew"))[0] == "scattered"
    hits = drinks.query('"cold brew"')
    assert get_ids(hits)[2:] == ["scattered"]
    assert hits[0].score >= hits[1].score > hits[2].score
    assert get_ids(drinks.query('“cold brew” "iced coffee"')) == ["both", "exact", "scattered", "milk"]
    assert get_ids(drinks.query('"cold brew"', 1)) == get_ids(hits)[:1]
    assert get_ids(drinks.query('"cold brew"', where="id!=both")) == ["exact", "scattered"]


def test_phrase_is_found_below_many_better_matches():
    documents = {str(row): "brew cold" for row in range(200)} | {"deep": "cold brew " + "filler " * 50}
    assert search.index(documents, ranker="bm25").query('"cold brew"', 1)[0].id == "deep"


def test_phrases_in_different_passages_count_for_their_document():
    documents = {"two": "# A\n\nred fox\n\n# B\n\nblue whale", "one": "red fox, red fox, whale blue"}
    index = search.index(documents, ranker="bm25")
    assert get_ids(index.query("red fox blue whale")) == ["one", "two"]
    assert get_ids(index.query('"red fox" "blue whale"')) == ["two", "one"]


@pytest.mark.parametrize(
    ("documents", "query"),
    [
        ({"hit": "he asked whether to be or not, and left", "other": "be to, not or"}, '"to be or not"'),
        ({"hit": "他住在北京大学附近的一条很长的街上", "other": "大学 北京 京大"}, '"北京大学"'),
        ({"hit": "notes on the cat flap and other doors", "other": "bobcat flap cat"}, '"cat flap"'),
    ],
)
def test_phrases_of_stop_words_and_without_spaces(documents, query):
    assert search.index(documents, ranker="bm25", language="english").query(query)[0].id == "hit"


def test_minus_excludes_only_with_operators(drinks):
    assert get_ids(drinks.query("tar -xzf")) == ["archive"]
    assert "milk" in get_ids(drinks.query("coffee -milk"))
    assert get_ids(drinks.query("coffee -milks", operators=True)) == ["scattered", "both"]
    assert get_ids(drinks.query('coffee -"cold brew"', operators=True)) == ["scattered", "milk"]
    with pytest.warns(InputWarning, match="only exclusions"):
        assert drinks.query("-milk", operators=True) == []


def test_run_takes_queries_literally_unless_asked(drinks):
    queries = ['"cold brew" -iced']
    assert drinks.run(queries) == drinks.run(["cold brew iced"])
    assert list(drinks.run(queries, operators=True)["1"]) == ["exact", "scattered"]


@pytest.mark.parametrize("text", ['"cold brew', '27" and 32" screens', "cold-brew - 5 -10", '"" "?"', "a --flag"])
def test_stray_quotes_and_hyphens_are_text(text):
    assert parse_query(text, operators=True) == ParsedQuery(text)


def test_unknown_word_is_corrected_and_reported(drinks):
    hits = drinks.query("lemonnade")
    assert (hits[0].id, hits[0].corrections) == ("exact", {"lemonnade": "lemonade"})
    with pytest.warns(InputWarning, match="found nothing"):
        assert drinks.query("lemonnade", spelling=False) == []


def test_snippet_shows_the_window_with_most_distinct_terms():
    passage = "tea tea tea " + "filler " * 60 + "green tea " + "filler " * 60
    snippet = extract_snippet(passage, {"tea": 1.0, "green": 1.0}, Analyzer.from_language("english"))
    assert snippet == "…" + "filler " * 5 + "green tea" + " filler" * 22 + "…"
