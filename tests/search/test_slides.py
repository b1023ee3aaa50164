import runpy
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("ignore::jaxnets.errors.InputWarning")
def test_search_slide():
    main = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "slides" / "search.py"))["main"]
    recalls = main(max_file_count=20)
    assert min(recalls["hybrid"], recalls["bm25"]) > 0.5
    assert Path("build/search.png").stat().st_size > 1000
