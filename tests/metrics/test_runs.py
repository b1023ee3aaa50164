import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pytrec_eval
from scipy import stats

from jaxnets.data.formats.trec import read_qrels, read_run, write_run
from jaxnets.errors import InputError, InputWarning
from jaxnets.metrics import compare_evaluations, evaluate_run


def make_table(seed, value_count, minimum=0):
    """Return 20 of 30 documents for each of 12 queries, with many tied values."""
    rng = np.random.default_rng(seed)
    return {
        f"q{query}": {f"d{id}": int(rng.integers(minimum, value_count)) for id in rng.permutation(30)[:20]}
        for query in range(12)
    }


def make_run(seed):
    return {query: {id: float(value) for id, value in row.items()} for query, row in make_table(seed, 5).items()}


QRELS = make_table(0, 3)
RUN = make_run(1)


def evaluate_with_trec_eval(qrels, measure, **settings):
    results = pytrec_eval.RelevanceEvaluator(qrels, {measure}, **settings).evaluate(RUN)
    return {query: values[measure] for query, values in results.items()}


@pytest.mark.parametrize("minimum_grade", [0, -1])
def test_tied_runs_agree_with_trec_eval(minimum_grade):
    qrels = make_table(0, 3, minimum_grade)
    names = {"ndcg@10": "ndcg_cut_10", "nDCG": "ndcg", "MAP": "map", "RR@20": "recip_rank"}
    names |= {name: name for name in ("recip_rank", "P_5", "bpref", "num_rel", "num_ret", "num_rel_ret")}
    actual = evaluate_run(RUN, qrels, [*names, "P(rel=2)@5"]).by_query
    for name, trec_name in names.items():
        assert actual[name] == pytest.approx(evaluate_with_trec_eval(qrels, trec_name)), name
    assert actual["P(rel=2)@5"] == pytest.approx(evaluate_with_trec_eval(qrels, "P_5", relevance_level=2))
    assert sum(actual["P(rel=2)@5"].values()) < sum(actual["P_5"].values())


def test_variants_of_ndcg_in_one_call_keep_their_own_values():
    def map_grades(gains):
        return {query: {id: gains[grade] for id, grade in grades.items()} for query, grades in QRELS.items()}

    expected = {
        "nDCG@10": evaluate_with_trec_eval(QRELS, "ndcg_cut_10"),
        "nDCG(gains={0:0,1:1,2:10})@10": evaluate_with_trec_eval(map_grades([0, 1, 10]), "ndcg_cut_10"),
        "nDCG(dcg='exp-log2')@10": evaluate_with_trec_eval(map_grades([0, 1, 3]), "ndcg_cut_10"),
        "nDCG(judged_only=True)@10": evaluate_with_trec_eval(QRELS, "ndcg_cut_10", judged_docs_only_flag=1),
    }
    actual = evaluate_run(RUN, QRELS, list(expected)).by_query
    for name, values in expected.items():
        assert actual[name] == pytest.approx(values), name


@pytest.mark.parametrize("hash_seed", ["1", "2", "3"])
def test_parameters_do_not_leak_between_measures(hash_seed):
    program = """
from jaxnets.metrics import evaluate_run
names = ["num_ret", "P(judged_only=True)@1", "AP(judged_only=True)", "P@1"]
print(*evaluate_run({"q": {"unjudged": 2, "a": 1}}, {"q": {"a": 1}}, names).means.values())
"""
    environment = os.environ | {"PYTHONHASHSEED": hash_seed}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "2 1.0 1.0 0.0\n"


def test_count_measures_are_summed():
    run = {"1": {"a": 2, "b": 1}, "2": {"a": 2}}
    qrels = {"1": {"a": 1}, "2": {"a": 1}}
    names = ["num_q", "num_ret", "num_rel", "num_rel_ret"]
    assert list(evaluate_run(run, qrels, names).means.values()) == [2, 3, 2, 2]
    with pytest.warns(InputWarning, match="lacks 1 of 3"):
        evaluation = evaluate_run(run, qrels | {"3": {"a": 1, "b": 2, "c": 0}}, names)
    assert list(evaluation.means.values()) == [3, 3, 4, 2]
    assert evaluation.compute_intervals() == {}
    shorter = evaluate_run(qrels, qrels, names)
    assert evaluate_run(run, qrels, names).against(shorter)["num_ret"].difference == 3 - 2


def test_err_follows_the_cascade_formula():
    evaluation = evaluate_run({"1": {"a": 3, "b": 2, "c": 1}}, {"1": {"a": 2, "c": 4}}, ["ERR@10", "ERR@2"])
    assert evaluation["ERR@10"] == pytest.approx(3 / 16 + (1 - 3 / 16) * (15 / 16) / 3)
    assert evaluation["ERR@2"] == 3 / 16


def test_a_grade_above_four_extends_the_scale_of_err():
    evaluation = evaluate_run({"1": {"a": 2}}, {"1": {"a": 5}}, "ERR@10")
    assert evaluation["ERR@10"] == 31 / 32
    assert "ERR's maximum grade is 5" in evaluation.convention


def test_a_missing_query_scores_zero_and_an_unjudged_one_is_left_out():
    with pytest.warns(InputWarning, match="lacks 1 of 2|no judgements") as warnings:
        evaluation = evaluate_run({"a": {"x": 1}, "c": {"x": 1}}, {"a": {"x": 1}, "b": {"x": 1}}, "RR")
    assert evaluation.means == {"RR": 0.5}
    assert len(warnings) == 2


def test_mismatched_query_ids_are_an_error():
    with pytest.raises(InputError, match="no query of the run is judged"):
        evaluate_run({"1": {"x": 1}}, {"q1": {"x": 1}})
    with pytest.raises(InputError, match=r"only 2 of the 5 queries.*lacks 3 of 5.*like '1'.*like '51'"):
        evaluate_run({id: {"x": 1} for id in "12345"}, {id: {"x": 1} for id in ["4", "5", "51", "52", "53"]})


def test_a_subset_of_the_queries_on_either_side_is_not_an_error():
    every_query = {id: {"x": 1} for id in "12345"}
    with pytest.warns(InputWarning, match="lacks 4 of 5"):
        assert evaluate_run({"1": {"x": 1}}, every_query, "RR")["RR"] == 0.2
    with pytest.warns(InputWarning, match="4 queries of the run have no judgements"):
        assert evaluate_run(every_query, {"1": {"x": 1}}, "RR")["RR"] == 1


@pytest.mark.parametrize("name", ["nDCG@0", "best", "P", "AP(x=1)", "nDCG(dcg='ln')", "P(2)@5", "nDCG@1.5", "ERR@0"])
def test_an_unknown_measure_is_refused(name):
    with pytest.raises(InputError, match="can't compute"):
        evaluate_run(RUN, QRELS, name)


def test_zero_padded_query_ids_match():
    assert evaluate_run({"099": {"d1": 1}, "100": {"d2": 1}}, {"99": {"d1": 1}, "100": {"d2": 1}}, "RR")["RR"] == 1
    assert evaluate_run({"99": {"d1": 1}}, {"099": {"d1": 1}}, "RR")["RR"] == 1


def test_a_query_that_retrieves_itself_names_the_beir_convention():
    run = {"a1": {"a1": 2, "a2": 1}}
    qrels = {"a1": {"a2": 1}}
    with pytest.warns(InputWarning, match="`ignore_identical_ids=True`.*BEIR"):
        assert evaluate_run(run, qrels)["nDCG@10"] == pytest.approx(1 / math.log2(3))
    assert evaluate_run(run, qrels, ignore_identical_ids=True)["nDCG@10"] == 1
    assert evaluate_run(run, {"a1": {"a1": 1}})["nDCG@10"] == 1  # no warning: that document is relevant


def test_extra_columns_of_a_run_are_ignored():
    Path("run").write_text("1 Q0 a 1 2.0 tag a remark\n")
    assert evaluate_run("run", {"1": {"a": 1}}, "AP")["AP"] == 1


@pytest.mark.parametrize(("encoding", "delimiter"), [("cp1252", ","), ("utf-16", "\t")])
def test_the_encoding_of_qrels_does_not_apply_to_a_utf8_run(encoding, delimiter):
    Path("run").write_text("1 Q0 café.txt 1 2 t\n1 Q0 b 2 1 t\n", encoding="utf-8")
    Path("qrels").write_text("query,document,label\r\n1,café.txt,1\r\n".replace(",", delimiter), encoding=encoding)
    assert evaluate_run("run", "qrels", "RR", encoding=encoding)["RR"] == 1


def test_unusual_ids_survive_a_run_file():
    write_run({"#1": {"my file#2": 2.0, "\x1b[2J": 1.0}}, "run.gz")
    Path("qrels").write_text("query-id\tcorpus-id\tscore\n#1\tmy file#2\t1\n")
    assert read_run("run.gz") == {"#1": {"my%20file#2": 2, "%1B[2J": 1}}
    assert evaluate_run("run.gz", "qrels", "RR")["RR"] == 1


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
@pytest.mark.parametrize(
    "text",
    [
        "# judged\n1 0 a 2\r\n\r\n1  Q0 b 0",
        "1\ta\t2.0\n1\tb\t0\n",
        "Judgements\nQID;DocNo;Relevance\n1;a;2\n1;b;0\n;;\n",
        '{"query_id": 1, "doc_id": "a", "relevance": 2}\n{"query_id": 1.0, "doc_id": "b", "relevance": 0}',
    ],
)
def test_qrels_in_common_layouts(text):
    Path("qrels").write_text(text)
    assert read_qrels("qrels") == {"1": {"a": 2, "b": 0}}


@pytest.mark.parametrize(
    ("line", "cause"), [("1 Q0 b 2 nan t", "the score"), ("1 0 b 1", "expected"), ("1 Q0 a 2 1 t", "query '1' ranks")]
)
def test_a_bad_run_is_refused_with_its_line(line, cause):
    Path("run").write_text(f"1 Q0 a 1 3 t\n{line}\n")
    with pytest.raises(InputError, match=f"line 2: {cause}"):
        evaluate_run("run", QRELS)


def test_paired_test_and_intervals_agree_with_scipy():
    baseline = evaluate_run(RUN, QRELS, "AP")
    system = evaluate_run(make_run(2), QRELS, "AP")
    baseline_values = np.array(list(baseline.by_query["AP"].values()))
    values = np.array(list(system.by_query["AP"].values()))
    expected = stats.ttest_rel(values, baseline_values)

    comparison = system.against(baseline, confidence=0.9)["AP"]
    assert comparison.p == pytest.approx(expected.pvalue)
    assert (comparison.low, comparison.high) == pytest.approx(expected.confidence_interval(0.9))
    assert (comparison.wins, comparison.losses) == (sum(values > baseline_values), sum(values < baseline_values))
    assert system.compute_intervals()["AP"] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(0.95))
    assert baseline.against(baseline)["AP"].p == 1
    with pytest.raises(InputError, match="same measures and queries"):
        system.against(evaluate_run(RUN, QRELS, "RR"))


def test_several_comparisons_get_holms_correction():
    baseline = evaluate_run(RUN, QRELS, "AP")
    systems = {"perfect": evaluate_run(QRELS, QRELS, "AP"), "same": baseline}
    comparisons = compare_evaluations(systems, baseline)
    assert comparisons["perfect"]["AP"].p_adjusted == 2 * comparisons["perfect"]["AP"].p > 0
    assert comparisons["same"]["AP"].p_adjusted == 1


def test_an_evaluation_is_a_result():
    evaluation = evaluate_run({"q": {"a": 2, "b": 1}}, {"q": {"b": 1}}, "RR")
    assert json.loads(json.dumps(evaluation.to_dict())) == {
        "RR": 0.5,
        "queries": 1,
        "convention": evaluation.convention,
    }
    with pytest.raises(KeyError, match="'AP' is not one of RR"):
        evaluation["AP"]
