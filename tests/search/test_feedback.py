import json
from pathlib import Path

import numpy as np
import pytest

from jaxnets import InputError, search
from jaxnets.errors import InputWarning
from jaxnets.search.feedback.judgements import JudgedQueries, read_judgements
from jaxnets.search.feedback.options import FeedbackOptions
from jaxnets.search.feedback.ranker import CandidateLists, fit_ranker
from jaxnets.search.feedback.term_weights import fit_term_weights
from jaxnets.search.fusion import FusionConfig
from jaxnets.search.rescoring import FEATURES

TOPIC_COUNT = 6
# Users search for document `answerN` by the word `askN`, which only the document `decoyN` holds.
DOCUMENTS = {
    f"{kind}{topic}": f"{word}{topic} {kind}{topic}a {kind}{topic}b common"
    for topic in range(TOPIC_COUNT)
    for kind, word in (("answer", "reply"), ("decoy", "ask"))
}
QUERIES = {f"{topic}-{n}": f"ask{topic} common n{n}" for topic in range(TOPIC_COUNT) for n in range(8)}
QRELS = {id: {f"answer{id[0]}": 1} for id in QUERIES}
NEW_QUERIES = {str(topic): f"ask{topic} common" for topic in range(TOPIC_COUNT)}
NEW_QRELS = {id: {f"answer{id}": 1} for id in NEW_QUERIES}
TRAINING = {"epochs": 20, "learning_rate": 0.1}


@pytest.fixture(scope="module")
def index():
    lexical = search.index(DOCUMENTS, ranker="bm25", language="none")
    vectors = np.random.default_rng(0).normal(0, 0.1, (len(lexical.terms), 16))
    return lexical.replace_term_vectors(np.arange(len(vectors)), vectors)


@pytest.fixture(scope="module")
def result(index):
    return search.train(index, queries=QUERIES, qrels=QRELS, **TRAINING)


def score_new_queries(index):
    return search.evaluate(index.run(NEW_QUERIES), NEW_QRELS, "RR")["RR"]


def test_training_improves_new_queries(index, result):
    assert "term vectors" in result.report.changes
    assert result.report.before == pytest.approx(search.evaluate(index.run(QUERIES), QRELS, "nDCG@10")["nDCG@10"])
    assert result.report.after > result.report.before + 0.3
    assert score_new_queries(index) < 0.4
    assert score_new_queries(result.index) > 0.9


def test_changes_to_the_collection_keep_what_was_trained(result):
    result.index.save("index")
    loaded = search.load("index")
    assert loaded.run(NEW_QUERIES) == result.index.run(NEW_QUERIES)
    grown = loaded.add({f"new{n}": f"other{n} words{n % 3} and more" for n in range(40)}).remove("new0")
    assert grown.fusion == result.index.fusion
    assert score_new_queries(grown) > 0.9


def test_an_index_that_cannot_improve_is_unchanged(index):
    qrels = {id: {f"decoy{id[0]}": 1} for id in QUERIES}
    trained, report = search.train(index, queries=QUERIES, qrels=qrels, **TRAINING)
    assert trained is index
    assert report.to_dict() == {"queries": 48, "before": 1, "after": 1, "changes": []}


def test_the_command_trains_in_place_from_clicks(index, run_cli):
    index.save("index")
    rows = ["session,query,document,rank,click"]
    for session, (id, text) in enumerate(QUERIES.items()):
        rows += [f"{session},{text},decoy{id[0]},1,0", f"{session},{text},answer{id[0]},2,1"]
    Path("clicks.csv").write_text("\n".join(rows))
    Path("clicks.csv").chmod(0o600)
    report = json.loads(run_cli("search train index --clicks clicks.csv --epochs 20 --learning-rate 0.1 --json").out)
    assert report["after"] > report["before"] + 0.3
    assert score_new_queries(search.load("index")) > 0.9
    assert Path("index").stat().st_mode & 0o077 == 0


def test_the_command_prints_both_scores_for_an_index_without_vectors(run_cli):
    search.index(DOCUMENTS, ranker="bm25", output="index")
    Path("queries.tsv").write_text("".join(f"{id}\t{text}\n" for id, text in QUERIES.items()))
    Path("qrels").write_text("".join(f"{id} 0 decoy{id[0]} 1\n" for id in QUERIES))
    lines = run_cli("search train index --queries queries.tsv --qrels qrels").out.splitlines()
    assert [line.split("\t") for line in lines[1:]] == [
        ["held-out nDCG@10 before", "1.0000"],
        ["held-out nDCG@10 after", "1.0000"],
        ["kept", "nothing: the index is unchanged"],
    ]


def test_term_weights_follow_necessity(index):
    answer = {index.find_document("answer0"): 1.0}
    weighted = fit_term_weights(index, JudgedQueries(["ask0 reply0"] * 5, [answer] * 5)).remove("answer1")
    term_ids = np.array([weighted.terms.find(term) for term in ("ask0", "reply0", "common")])
    # The mean necessity is 0.5, and the prior counts as five queries.
    assert weighted.scorer.get_query_weights(term_ids).tolist() == [0.5, 1.5, 1]
    weighted.save("index")
    assert search.load("index").scorer.get_query_weights(term_ids).tolist() == [0.5, 1.5, 1]


def test_the_ranker_finds_the_feature_that_predicts_relevance():
    generator = np.random.default_rng(0)
    features = generator.random((300, 10, len(FEATURES)))
    predictor = features[:, :, FEATURES.index("log_length")]
    gains = (predictor == predictor.max(axis=1, keepdims=True)).astype(float)
    weights = dict(fit_ranker(CandidateLists(np.ones((300, 10)), features, gains), FusionConfig()).feature_weights)
    assert weights.pop("log_length") > 10 * max(map(abs, weights.values()))


def test_repeated_queries_are_merged_and_unusable_judgements_counted(index):
    queries = {"1": "Ask0", "2": "ask0 ", "3": "zzzz"}
    qrels = {"1": {"answer0": 1, "gone": 1}, "2": {"answer1": 2, "decoy0": 0}, "3": {"answer0": 1}, "4": {"answer0": 1}}
    with pytest.warns(InputWarning) as caught:
        judged = read_judgements(index, FeedbackOptions(queries=queries, qrels=qrels), min_query_count=1)
    assert judged == JudgedQueries(["Ask0"], [{index.find_document("answer0"): 1, index.find_document("answer1"): 2}])
    for warning, example in zip(caught, ("'4'", "'gone'", "'zzzz'"), strict=True):
        assert example in str(warning.message)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"qrels": QRELS}, "pass both `queries` and `qrels`, or `clicks`"),
        ({"qrels": QRELS, "clicks": "log"}, "not both"),
        ({"queries": {"x": "ask0"}, "qrels": QRELS}, "lacks 48 of the 48 judged queries"),
        ({"queries": QUERIES, "qrels": {"0-0": {"answer0": 1}}}, "only 1 distinct queries"),
    ],
)
def test_unusable_input_is_refused(index, keywords, message):
    with pytest.raises(InputError, match=message):
        search.train(index, **keywords)
