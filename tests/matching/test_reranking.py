import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import zscore

from jaxnets import InputError, InputWarning, matching, search
from jaxnets.matching.lexicon import Lexicon
from jaxnets.matching.networks import knrm
from jaxnets.matching.options import DEFAULT_KEEP
from jaxnets.matching.reranking import choose_keep, interpolate_runs, interpolate_scores
from jaxnets.matching.runs import Candidates, JudgedRun
from jaxnets.nn import Dense

WORDS = ["ant", "bee", "cow", "dog", "eel", "fox"]
QUERIES = {str(index): word for index, word in enumerate(WORDS)}
DOCUMENTS = {str(index): f"the {word} is here" for index, word in enumerate(WORDS)}
QRELS = {id: {id: 1} for id in QUERIES}
RUN = {query: {id: -float(id) for id in DOCUMENTS} for query in QUERIES}


@pytest.fixture(scope="module")
def matcher():
    """A K-NRM that counts exact matches."""
    lexicon = Lexicon(WORDS, np.ones(len(WORDS), np.float32), np.zeros((0, 64), np.float32))
    params = knrm.Params(Dense(np.eye(11, dtype=np.float32)[:, -1:], np.zeros(1, np.float32)), None)
    return matching.Matcher(params=params, config=knrm.Config(), architecture="knrm", lexicon=lexicon)


def get_reciprocal_ranks(run):
    return list(search.evaluate(run, QRELS, "RR").by_query["RR"].values())


def make_judged_run(rng, first_stage_signal):
    """Return 60 queries of 20 documents, among which document 0 is relevant. A text is its id."""
    queries = {str(query): str(query) for query in range(60)}
    documents = {str(document): str(document) for document in range(20)}
    run = {query: {id: rng.normal(first_stage_signal if id == "0" else 0) for id in documents} for query in queries}
    return JudgedRun(Candidates(run, queries, documents), {query: {"0": 1} for query in queries})


def make_scorer(rng, signal):
    return lambda pairs: np.array([rng.normal(signal if document == "0" else 0) for _, document in pairs])


def test_interpolation_mixes_standard_scores_and_keeps_the_tail():
    first_stage = {"q": {"a": 9.0, "b": 4.0, "c": 3.0, "e": 1.0, "d": 2.0}}
    actual = interpolate_runs(first_stage, {"q": {"a": 0.0, "b": 1.0, "c": 5.0}}, 0.25)["q"]
    assert list(actual) == ["c", "a", "b", "d", "e"]
    assert [actual[id] for id in "abc"] == pytest.approx(0.25 * zscore([9, 4, 3]) + 0.75 * zscore([0, 1, 5]))


def test_constant_and_infinite_scores_interpolate_to_finite_ones():
    assert interpolate_scores(np.array([np.inf, -np.inf]), np.array([2.0, 2.0]), 0.5).tolist() == [0.5, -0.5]


@pytest.mark.parametrize(
    ("first_stage_signal", "signal", "min_keep", "max_keep"),
    [(2, 0, 1, 1), (2, -2, 1, 1), (2, 2, 0.3, 0.7), (0, 2, 0, 0.3)],
)
def test_the_chosen_weight_follows_the_stages_quality(first_stage_signal, signal, min_keep, max_keep):
    rng = np.random.default_rng(0)
    judged_run = make_judged_run(rng, first_stage_signal)
    choice = choose_keep(make_scorer(rng, signal), judged_run)
    assert min_keep <= choice.keep <= max_keep
    assert choice.first_stage_ndcg == search.evaluate(judged_run.candidates.run, judged_run.qrels)["nDCG@10"]
    assert choice.reranked_ndcg >= choice.first_stage_ndcg
    assert choice.query_count == 60


def test_a_matcher_without_a_chosen_weight_defers_to_the_first_stage(matcher):
    assert matcher.keep == DEFAULT_KEEP
    assert get_reciprocal_ranks(search.rerank(matcher, RUN, QUERIES, DOCUMENTS)) == get_reciprocal_ranks(RUN)
    assert get_reciprocal_ranks(search.rerank(matcher, RUN, QUERIES, DOCUMENTS, keep=0)) == [1] * 6


def test_a_long_document_is_scored_by_its_best_passage(matcher):
    documents = {"close": "x " * 25_000 + "ant bee", "apart": "ant " + "x " * 1000 + "bee"}
    scores = matcher.score_best_passages([("ant bee", text) for text in documents.values()])
    assert scores.tolist() == pytest.approx([0.6 * np.log(2), 0.3 * np.log(2)])


def test_the_documents_may_be_an_index_and_query_ids_may_be_zero_padded(matcher):
    index = search.index(DOCUMENTS, ranker="bm25", output="index")
    queries = {f"00{id}": text for id, text in QUERIES.items()}
    expected = search.rerank(matcher, RUN, QUERIES, DOCUMENTS, keep=0.3)
    assert search.rerank(matcher, RUN, queries, index, keep=0.3) == expected
    assert search.rerank(matcher, RUN, queries, "index", keep=0.3) == expected


def test_a_missing_text_is_named(matcher):
    with pytest.raises(InputError, match="query '0' is not among the queries"):
        search.rerank(matcher, RUN, {"1": "bee"}, DOCUMENTS)
    with pytest.raises(InputError, match="document '1', for query '0', is not among the documents"):
        search.rerank(matcher, RUN, QUERIES, {"0": "ant"})
    with pytest.raises(InputError, match="30 of 36 pairs have no text"):
        matching.train(QRELS, run=RUN, queries=QUERIES, documents={"0": "ant"})
    with pytest.raises(InputWarning, match="`run` lacks 5 of the 6 judged queries"):
        matching.train(QRELS, run={"0": RUN["0"]}, queries=QUERIES, documents=DOCUMENTS)


def test_the_weight_is_chosen_on_queries_that_training_does_not_see():
    queries = {str(index): f"topic{index}" for index in range(100)}
    run = {id: {str((int(id) + offset) % 100): float(offset) for offset in range(3)} for id in queries}
    qrels = {id: {id: 1} for id in queries}
    matcher = matching.train(qrels, run=run, queries=queries, documents=queries, model="knrm", epochs=10)
    assert matcher.keep_choice.query_count == 10
    assert matcher.keep_choice.first_stage_ndcg == pytest.approx(1 / np.log2(4))
    assert matcher.keep_choice.reranked_ndcg == 1


def test_commands_train_on_qrels_store_the_weight_and_rerank(run_cli):
    for name, texts in (("queries.tsv", QUERIES), ("documents.tsv", DOCUMENTS)):
        Path(name).write_text("".join(f"{id}\t{text}\n" for id, text in texts.items()))
    Path("qrels").write_text("".join(f"{id} 0 {id} 1\n" for id in QUERIES))
    search.write_run(RUN, "run")
    train = "match train qrels --run run --queries queries.tsv --documents documents.tsv -o m --model knrm --epochs 30"
    result = run_cli(f"{train} --valid qrels --json")
    first_stage_ndcg = np.mean(1 / np.log2(np.arange(2, 8)))
    assert f"first stage {first_stage_ndcg:.4f}, reranked 1.0000" in result.err
    assert json.loads(result.out)["reranking"]["keep"] == matching.load("m").keep < 0.5

    rerank = "search rerank m run queries.tsv documents.tsv --depth 4 -o new"
    run_cli(rerank)
    assert get_reciprocal_ranks("new") == [1, 1, 1, 1, 1 / 5, 1 / 6]
    run_cli(f"{rerank} --keep 1")
    assert get_reciprocal_ranks("new") == get_reciprocal_ranks(RUN)

    assert "too few queries to choose the first stage's weight" in run_cli(train).err
    assert matching.load("m").keep == DEFAULT_KEEP
