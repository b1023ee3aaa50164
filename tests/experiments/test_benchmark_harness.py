import importlib
import json
import sys
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[2]
PAGES = sorted(PROJECT_DIRECTORY.glob("docs/benchmarks/*.md"))


@pytest.fixture
def report(monkeypatch):
    monkeypatch.syspath_prepend(PROJECT_DIRECTORY / "experiments" / "benchmarks")
    return importlib.import_module("report")


@pytest.fixture
def harness(report, tmp_path, monkeypatch):
    """The harness, with its pages, results and work files in the test's directory."""
    module = importlib.import_module("harness")
    monkeypatch.setattr(report, "PAGE_DIRECTORY", tmp_path)
    monkeypatch.setattr(report, "RESULTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(module, "WORK_DIRECTORY", tmp_path / "work")
    return module


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_tables_match_the_stored_results(page, report):
    assert page.read_text() == report.render_page(page.stem)


def test_the_summary_is_that_of_the_stored_results(report):
    summary = importlib.import_module("summary")
    assert summary.PAGE.read_text() == summary.render_summary()


def test_a_run_stores_its_results_and_rewrites_only_its_table(harness, report, monkeypatch):
    def measure_speed(context):
        assert context.get_peer_command("example")[-1].name == "example_peer.py"
        yield harness.Measurement("task", "jaxnets", 2, "good")
        yield harness.Measurement("task", "peer", 5, "fair")

    Path("area.md").write_text("Before\n\n<!-- timings: speed -->\n| stale |\n\nBetween\n\n<!-- scores: other -->\n")
    monkeypatch.setattr(sys, "argv", ["area.py", "data", "speed", "--peer-environment", sys.prefix])
    harness.run_benchmark("area", "", {"speed": measure_speed, "other": None}, ["pytest"])

    stored = json.loads(Path("area/speed.json").read_text())
    assert stored["machine"]["peer"] == f"pytest {pytest.__version__}"
    page = Path("area.md").read_text()
    assert "| task | jaxnets | 2.0 |  | good |\n| task | peer | 5.0 | 2.5x as long | fair |\n\n*Measured " in page
    assert "stale" not in page
    assert page.endswith("\n\nBetween\n\n<!-- scores: other -->\n")
    assert report.render_page("area") == page


def test_times_from_different_processors_get_no_ratio(report):
    rows = [
        {"task": "task", "tool": tool, "seconds": 1, "result": "", "processor": processor}
        for tool, processor in [("jaxnets", "new"), ("same", "new"), ("other", "old")]
    ]
    assert [cells[3] for cells in report.make_timings_table(rows).rows] == ["", "1.0x as long", ""]


def test_a_timed_process_reports_its_own_output_and_memory(harness):
    program = "import os; data = b'x' * 100_000_000; print(os.environ['JAX_ENABLE_COMPILATION_CACHE'])"
    result = harness.time_process(sys.executable, "-c", program)
    assert result.output == "false"
    assert 100 <= result.megabytes < 150
