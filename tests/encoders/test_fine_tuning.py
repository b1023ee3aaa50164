import json
from pathlib import Path

import numpy as np
import pytest
import rax
from contract import check_trained_model
from scipy.special import log_softmax

from jaxnets import encoders, matching, search
from jaxnets.encoders import trainer
from jaxnets.encoders.networks.contrastive import Labels, compute_contrastive_loss
from jaxnets.errors import InputError, InputWarning
from jaxnets.metrics.lists import RankingLists

# No word overlap tells the answer, so a model has to learn it.
ANSWERS = {"red": "fish", "blue": "birds", "sky": "sing", "swim": "the"}
PAIRS = [
    (query, document, int(document == answer)) for query, answer in ANSWERS.items() for document in ANSWERS.values()
]
OPTIONS = {"valid": PAIRS, "learning_rate": 0.02, "epochs": 30, "patience": 30, "dropout": 0}


@pytest.mark.usefixtures("xla_optimizations")
def test_a_cross_encoder_is_fine_tuned_evaluated_and_exported_by_commands(run_cli, checkpoints):
    Path("pairs.tsv").write_text("query\tdocument\tlabel\n" + "".join("\t".join(map(str, row)) + "\n" for row in PAIRS))
    options = "--valid pairs.tsv --learning-rate 0.02 --epochs 60 --patience 60 --dropout 0 --json"
    record = json.loads(run_cli(f"match train pairs.tsv --from {checkpoints}/cross_encoder {options} -o model").out)
    assert record["settings"]["pretrained_nDCG@10"] < 0.9 < record["nDCG@10"]
    assert matching.load("model").evaluate("pairs.tsv")["nDCG@10"] == pytest.approx(record["nDCG@10"])
    run_cli("match export model -o exported")
    assert run_cli("match predict exported pairs.tsv").out == run_cli("match predict model pairs.tsv").out
    assert encoders.load("exported").fingerprint == encoders.load("model").fingerprint


@pytest.mark.parametrize(("name", "loss"), [("bi_encoder", None), ("static", rax.pairwise_hinge_loss)])
def test_a_bi_encoder_learns_to_rank(checkpoints, name, loss):
    matcher = matching.train(
        PAIRS,
        from_=checkpoints / name,
        loss=loss,
        output="model",
        **OPTIONS | {"learning_rate": 0.1 if name == "static" else 0.02},
    )
    assert matcher.settings["pretrained_nDCG@10"] < 0.9
    assert matcher.evaluate(PAIRS)["MAP"] == 1
    np.testing.assert_allclose(check_trained_model(matcher, PAIRS), matcher.predict(PAIRS), atol=1e-5)
    assert encoders.load_bi_encoder("model").fingerprint == matcher.encoder.fingerprint


def test_an_interrupted_run_resumes_to_the_same_weights(checkpoints):
    options = {"from_": checkpoints / "static", "epochs": 4, "batch_size": 2}
    expected = matching.train(PAIRS, **options)

    def interrupt(report):
        if report.step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        matching.train(PAIRS, output="model", checkpoint_every=0, callback=interrupt, **options)
    steps = []
    resumed = matching.train(
        PAIRS, output="model", resume=True, callback=lambda report: steps.append(report.step), **options
    )
    assert steps == [2, 3, 4]
    assert resumed.encoder.fingerprint == expected.encoder.fingerprint != encoders.load(options["from_"]).fingerprint


def test_the_pretrained_weights_stay_if_fine_tuning_is_worse(checkpoints):
    pretrained = encoders.load(checkpoints / "static")
    identical_pairs = [(query, document, int(query == document)) for query in ANSWERS for document in ANSWERS]
    inverted_pairs = [(query, f"{document} {document}", 1 - label) for query, document, label in identical_pairs]
    misleading_pairs = [(f"{query} fish", f"{document} birds", label) for query, document, label in inverted_pairs]
    valid = [(f"{query} fish", f"{document} {document} birds", label) for query, document, label in identical_pairs]
    with pytest.warns(InputWarning, match="keeps its pretrained weights"):
        matcher = matching.train(misleading_pairs * 20, from_=pretrained, valid=valid, learning_rate=3.0, batch_size=1)
    assert matcher.encoder.fingerprint == pretrained.fingerprint


def test_training_on_a_run_stores_the_first_stage_weight_for_reranking(checkpoints):
    queries = {f"q{index}": query for index, query in enumerate(ANSWERS)}
    documents = {f"d{index}": answer for index, answer in enumerate(ANSWERS.values())}
    run = {query_id: {id: -float(rank) for rank, id in enumerate(documents)} for query_id in queries}
    qrels = {f"q{index}": {f"d{index}": 1} for index in range(len(ANSWERS))}
    options = OPTIONS | {"valid": qrels, "learning_rate": 0.1}
    matching.train(
        qrels, run=run, queries=queries, documents=documents, from_=checkpoints / "static", output="model", **options
    )
    assert matching.load("model").keep_choice.reranked_ndcg == 1
    assert [next(iter(scores)) for scores in search.rerank("model", run, queries, documents).values()] == list(
        documents
    )


def test_conflicting_options_are_refused(checkpoints):
    with pytest.raises(InputError, match="can't be combined with `model`"):
        matching.train(PAIRS, from_=checkpoints / "static", model="knrm")


def test_a_long_document_is_scored_by_its_best_window(bi_encoder):
    pair = ("red fish", "sky " * 100 + "red fish " * 30 + "sky " * 100)
    windows = [("red fish", "sky " * 30), ("red fish", "red fish " * 30)]
    assert bi_encoder.score([pair], warn_truncated=False)[0] == pytest.approx(
        bi_encoder.score(windows, warn_truncated=False)[0], abs=1e-5
    )
    first_score, best_score = bi_encoder.score(windows, warn_truncated=False)
    assert bi_encoder.score_best_passages([pair])[0] > (first_score + best_score) / 2 > first_score


def test_in_batch_negatives_exclude_the_same_query_and_duplicates():
    embeddings = np.random.default_rng(0).normal(size=(3, 3, 4)).astype(np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=-1, keepdims=True)
    labels = Labels(np.float32([[1, 0]] * 3), np.array([7, 7, 8]), np.array([[1, 2], [3, -1], [4, 1]]))
    negatives = [[(0, 2), (2, 1)], [(2, 1), (2, 2)], [(2, 2), (0, 2), (1, 1)]]
    expected = [
        -log_softmax([20 * embeddings[row, 0] @ embeddings[slot] for slot in [(row, 1), *slots]])[0]
        for row, slots in enumerate(negatives)
    ]
    np.testing.assert_allclose(compute_contrastive_loss(embeddings, labels, "listnet", None), expected, atol=1e-4)


def test_a_list_of_long_documents_is_split_and_keeps_every_negative():
    lists = RankingLists(["query"], np.zeros(5, np.int64), np.array([0, 1, 0, 0, 0]))
    members = list(trainer._sample_lists(lists, np.full(5, 160), 4, np.random.default_rng(0)))
    assert [rows[0] for rows in members] == [1, 1]
    assert sorted(row for rows in members for row in rows[1:]) == [0, 2, 3, 4]
