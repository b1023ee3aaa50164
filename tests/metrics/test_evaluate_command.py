import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

QUERY_COUNT = 40
RANKS = {"bad": [2, 4] * 20, "good": [1] * 39 + [2], "mixed": [1, 2, 4, 4] * 10}
"""For each run, the rank of each query's only relevant document."""


@pytest.fixture(autouse=True)
def input_files(empty_directory):
    Path("qrels").write_text("".join(f"{query} 0 relevant 1\n" for query in range(QUERY_COUNT)))
    for name, ranks in RANKS.items():
        lines = [
            f"{query} Q0 {'relevant' if rank == relevant_rank else f'd{rank}'} {rank} {-rank} {name}\n"
            for query, relevant_rank in enumerate(ranks)
            for rank in range(1, 5)
        ]
        Path(name).write_text("".join(lines))


def compute_reciprocal_ranks(name):
    return 1 / np.array(RANKS[name])


def test_one_run_has_two_columns_and_a_note_of_intervals(run_cli):
    low, high = stats.ttest_1samp(compute_reciprocal_ranks("bad"), 0).confidence_interval(0.9)
    captured = run_cli("search evaluate bad qrels -m RR -m num_ret --confidence 0.9")
    assert captured.out == "RR\t0.3750\nnum_ret\t160\n"
    assert f"90% confidence intervals: RR {low:.4f} to {high:.4f}\n40 queries; linear gain" in captured.err
    lines = run_cli("search evaluate bad qrels -m RR --by-query").out.splitlines()
    assert [lines[0], lines[-1]] == ["RR\t0\t0.5000", "RR\tall\t0.3750"]


def test_several_runs_have_intervals_and_corrected_p_values(run_cli):
    expected = stats.ttest_rel(compute_reciprocal_ranks("good"), compute_reciprocal_ranks("bad"))
    header, *rows = [
        line.split("\t") for line in run_cli("search evaluate bad good mixed qrels -m RR").out.splitlines()
    ]
    baseline, good, _ = (dict(zip(header, row, strict=True)) for row in rows)
    assert header[:7] == ["run", "measure", "value", "difference", "p", "wins", "losses"]
    assert baseline["p"] == ""
    assert float(baseline["low"]) < 0.375 < float(baseline["high"])
    assert expected.pvalue < 1e-10
    assert float(good["p"]) == pytest.approx(expected.pvalue, rel=0.05, abs=0)
    assert float(good["p_adjusted"]) == pytest.approx(2 * expected.pvalue, rel=0.05, abs=0)
    interval = [float(good["difference_low"]), float(good["difference_high"])]
    assert interval == pytest.approx(expected.confidence_interval(), abs=1e-4)


def test_json_has_intervals_and_comparisons(run_cli):
    records = json.loads(run_cli("search evaluate bad good mixed qrels -m RR --json").out)
    low, high = stats.ttest_1samp(compute_reciprocal_ranks("good"), 0).confidence_interval()
    assert records["good"]["intervals"]["RR"] == pytest.approx({"low": low, "high": high})
    comparison = records["good"]["against_first"]["RR"]
    assert comparison["p_adjusted"] == 2 * comparison["p"]
    assert "against_first" not in records["bad"]


def test_messages_name_the_options(run_cli):
    assert "--confidence must be strictly between" in run_cli("search evaluate bad qrels --confidence 95", 1).err
    Path("self").write_text("a1 Q0 a1 1 2 t\na1 Q0 a2 2 1 t\n")
    Path("qrels").write_text("a1 0 a2 1\n")
    captured = run_cli("search evaluate self qrels -m nDCG@10")
    assert captured.out == "nDCG@10\t0.6309\n"
    assert "--ignore-identical-ids drops it" in captured.err
    assert run_cli("search evaluate self qrels -m nDCG@10 --ignore-identical-ids").out == "nDCG@10\t1.0000\n"
