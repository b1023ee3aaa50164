import pickle
from collections import Counter

import numpy as np
import pytest

from jaxnets import InputError, search
from jaxnets.search.analysis import Analyzer
from jaxnets.search.language import get_stop_words

ENGLISH = Analyzer.from_language("english")
ENGLISH_VERSION_1 = Analyzer("english", get_stop_words("english"), version=1)

# Each case is a collection, and the document that each query must rank first.
RETRIEVAL_CASES = {
    "french accents": (
        {"school": "Les élèves sont dans une école", "hotel": "Nous avons une chambre dans un hôtel"},
        {"ecole": "school", "hotel": "hotel", "ÉLÈVE": "school", "eleves": "school"},
    ),
    "han characters": ({"cat": "我家的猫喜欢睡觉", "tea": "这杯茶很好喝"}, {"猫": "cat", "茶": "tea", "睡觉": "cat"}),
    "c++ and c#": (
        {
            "cpp": "We are hiring a C++ developer for the desk",
            "cs": "We are hiring a C# developer for the team",
            "c": "We are hiring a C developer",
        },
        {"C++": "cpp", "C#": "cs", "C": "c"},
    ),
    "german compounds": (
        {
            "shop": "Die Fahrradwerkstatt ist am Montag für alle geöffnet",
            "cheese": "Der Käse ist mit einer Rinde",
        },
        {"Werkstatt": "shop", "Fahrrad": "shop", "Käserinde": "cheese"},
    ),
    "joined words": (
        {
            "node": "The gateway is written in Node.js",
            "wifi": "How to join the guest Wi-Fi",
            "email": "Send an email to the porter",
        },
        {"nodejs": "node", "wifi": "wifi", "e-mail": "email", "wi fi": "wifi"},
    ),
    "stop words": (
        {"who": "The Who", "tcell": "How the T cell finds an infected neighbour", "bcell": "How the B cell works"},
        {"The Who": "who", "T cell": "tcell"},
    ),
    "identifiers": (
        {
            "dunder": "The methods __new__ and __all__ are special, and so are the others in this section",
            "plain": "All new things",
            "class": "See logging.handlers.TimedRotatingFileHandler for the details",
            "other": "A file handler",
        },
        {"__new__": "dunder", "__all__": "dunder", "timedrotatingfilehandler": "class", "rotating file": "class"},
    ),
    "korean": ({"school": "나는 학교에서 공부한다", "home": "그는 집으로 갔다"}, {"학교": "school"}),
    "arabic vowel signs": ({"book": "هذا كِتَاب جديد", "house": "هذا بيت كبير"}, {"كتاب": "book"}),
}


@pytest.mark.parametrize("name", RETRIEVAL_CASES)
def test_queries_rank_their_document_first(name):
    documents, expected = RETRIEVAL_CASES[name]
    index = search.index(documents, ranker="bm25")
    assert {query: index.query(query, spelling=False)[0].id for query in expected} == expected


@pytest.mark.parametrize("name", list(RETRIEVAL_CASES)[:7])
def test_the_hybrid_ranks_their_document_first(name):
    documents, expected = RETRIEVAL_CASES[name]
    index = search.index(documents, dim=32)
    assert {query: index.query(query)[0].id for query in expected} == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HTTPServer URLs", ["http", "server", "httpserver", "urls"]),
        ("utf8Encode", ["utf8", "encode", "utf8encode"]),
        ("pg_hba.conf", ["pg", "hba", "pghba", "conf", "pghbaconf"]),
        ("v1.2.3, 10-20", ["v1.2.3", "10", "20", "10-20"]),
        ("U.S.A.", ["usa"]),
        ("l'été O’Brien's", ["ete", "brien"]),
        ("(F#) g++ a+b", ["f", "f#", "g", "g++", "a", "b"]),
        ("Straße ＳＫＵ‑1 soft\u00adware", ["strasse", "sku", "1", "sku1", "software"]),
        ("\x1b[1mbold\x1b[0m ☕", ["bold", "☕"]),
        ("東京都", ["東京", "京都", "東", "京", "都"]),
        ("हिंदी ΆΛΦΑ", ["हिंदी", "αλφα"]),
        ("___ ... --", []),
    ],
)
def test_tokenization(text, expected):
    assert Analyzer.from_language("none").analyze(text) == expected


def test_version_1_keeps_the_released_terms():
    text = "Café's boundary-layers of running C++ __all__ maxSize 東京都 T"
    assert ENGLISH_VERSION_1.analyze(text) == ["cafe", "boundari", "layer", "run", "c", "maxsiz", "東京", "京都"]
    assert Analyzer("french", ["une"], version=1).analyze("une école") == ["écol"]


@pytest.mark.parametrize("analyzer", [ENGLISH, ENGLISH_VERSION_1, Analyzer.from_language("french")])
def test_a_batch_has_the_terms_of_its_texts(analyzer):
    generator = np.random.default_rng(0)
    pieces = [*"aB_-.'+#1 \n\u00a0é猫\0\u0301ǅ\ud800", "the", "données", "Runs"]
    texts = ["Café's boundary-layers\nof l'été", "", "x\0y 東京都 \x1b[1mRuns", "of"]
    texts += ["".join(generator.choice(np.array(pieces, object), 12)) for _ in range(500)]
    batch = analyzer.analyze_batch(texts)
    rows = np.split(batch.term_ids, np.cumsum(batch.lengths)[:-1])
    assert [[batch.terms[id] for id in row] for row in rows] == list(map(analyzer.analyze, texts))
    assert len(set(batch.terms)) == len(batch.terms)
    assert "" not in batch.terms


def test_a_batch_counts_unstemmed_words():
    batch = ENGLISH.analyze_batch(["Runs, runs; running 42", "runFast"])
    assert dict(zip(batch.words, batch.word_counts, strict=True)) == {"runs": 2, "running": 1, "run": 1, "fast": 1}
    assert len(ENGLISH.analyze_batch([]).lengths) == 0


def test_a_query_keeps_stop_words_only_if_they_matter():
    lexicon = search.index(["who guidelines to be or not"], ranker="bm25", language="english").lexicon

    def analyze_query(text):
        return Counter(ENGLISH.analyze_query(text, lexicon).terms)

    assert analyze_query("who has guidelines") == {"guidelin": 1}
    assert analyze_query("WHO HAS GUIDELINES") == {"guidelin": 1}
    assert analyze_query("the WHO guidelines") == {"~who": 1, "guidelin": 1}
    assert analyze_query("to be or not to be") == {"~to": 2, "~be": 2, "~or": 1, "~not": 1}


def test_a_used_analyzer_can_be_pickled():
    expected = ENGLISH.analyze("running dogs")
    assert pickle.loads(pickle.dumps(ENGLISH)).analyze("running dogs") == expected


def test_a_later_version_is_refused():
    with pytest.raises(InputError, match="analyzer version 3"):
        Analyzer("english", [], version=3)
