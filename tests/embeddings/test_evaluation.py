import json
import math
from pathlib import Path

import numpy as np
import pytest

from jaxnets.embeddings import load
from jaxnets.embeddings.questions import Analogy, Pair, read_questions
from jaxnets.errors import InputError

DATA = Path(__file__).parent / "data"
GENSIM = json.loads((DATA / "gensim.json").read_text())
MODEL = load(DATA / "gensim.bin")


def test_files_round_trip_with_gensim():
    assert load(DATA / "gensim.txt").vectors.tobytes() == MODEL.vectors.tobytes()
    MODEL.export("v.txt")
    assert Path("v.txt").read_bytes() == (DATA / "gensim.txt").read_bytes()


def test_queries_agree_with_gensim():
    results = {
        "similar": MODEL.similar("ax"),
        "analogy": MODEL.analogy("ax", "ay", "cx"),
        "combination": MODEL.similar(positive=["ay", "cx", "dz"], negative=["ax", "by"]),
    }
    for name, actual in results.items():
        assert actual == [(word, pytest.approx(score, abs=1e-6)) for word, score in GENSIM[name]]
    np.testing.assert_allclose(MODEL.embed("ax by unknown"), GENSIM["mean"], atol=1e-6)


@pytest.mark.parametrize("restrict", [20, 300_000])
def test_scores_agree_with_gensim(restrict):
    pairs = MODEL.evaluate(DATA / "pairs.tsv", restrict=restrict)
    actual = [pairs.pearson, pairs.spearman, 100 * (1 - pairs.coverage)]
    assert actual == pytest.approx(GENSIM[str(restrict)]["pairs"], abs=1e-5)
    analogies = MODEL.evaluate(DATA / "analogies.txt", restrict=restrict)
    sections = analogies.sections | {"Total accuracy": analogies}
    counts = {name: [score.correct, score.covered - score.correct] for name, score in sections.items()}
    assert counts == GENSIM[str(restrict)]["analogies"]


def test_a_result_is_a_mapping():
    result = MODEL.evaluate(DATA / "analogies.txt")
    assert result["accuracy"] == result.score == result.correct / result.covered
    assert result.to_dict()["sections"]["to-y"]["total"] == 60


def test_pairs_may_be_json_lines():
    Path("q.jsonl").write_text('{"word1": "A", "word2": "b", "score": 1.5}\n')
    assert read_questions("q.jsonl") == [Pair("a", "b", 1.5)]


def parse_questions(content):
    Path("q").write_text(content)
    return read_questions("q", "utf-8")


@pytest.mark.parametrize(
    "content",
    [
        "a\tb\t1.5\nc\td\t2\n",
        "a\tb\t１．５\tsure\nc\td\t2\tsure\n",
        "score,word1,word2\n1.5,a,b\n2,c,d\n",
        "\tx\ty\tz\n0\ta\tb\t1.5\n1\tc\td\t2\n",
        "word1\tword2\tPOS\tSimLex999\tconc(w1)\tSD(SimLex)\na\tb\tN\t1.5\t3\t0.4\nc\td\tV\t2\t1\t0.2\n",
        "# note\nA B 1.5\n\nc d 2",
        'Word 1,Word 2,Human (mean)\r\n"a",b,1.5\r\n,,\r\nc, d, 2\r\n',
        "\ufeffMy pairs\n\nfirst;second;score\na;b;1,5\nc;d;2\n",
    ],
)
def test_pairs_as_people_save_them(content):
    assert parse_questions(content) == [Pair("a", "b", 1.5), Pair("c", "d", 2)]


@pytest.mark.parametrize("content", [": s\nA b c d\n", "A title of mine\n: s\r\n\r\na\tb\tc\td\r\n", ": s,,,\na,b,c,d"])
def test_analogies_as_people_save_them(content):
    assert parse_questions(content) == [Analogy("s", ["a", "b", "c", "d"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "found neither"),
        ("x,y,score\na,b,n/a\nc,d,1\n", "line 2: expected two words and a score"),
        ("a,b,\nc,d,1\n", "line 1: expected two words and a score"),
        ("a,b,1,7\nc,d,5,2\n", "can't tell which columns"),
        ("a b 1\nc d\n", "line 2: expected two words and a score"),
        (": s\na b c d\na b c\n", "line 3: expected four words"),
    ],
)
def test_invalid_questions_are_refused(content, message):
    with pytest.raises(InputError, match=message):
        parse_questions(content)


@pytest.mark.parametrize("content", ["no such 1\n", "no such words here\n"])
def test_no_coverage_gives_no_score(content):
    Path("q").write_text(content)
    score = MODEL.evaluate("q")
    assert score.coverage == 0
    assert math.isnan(score.score)
