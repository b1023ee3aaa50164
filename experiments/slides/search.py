"""Search with no labels: find a function of the standard library by its name, among all their docstrings.

    .venv/bin/python experiments/slides/search.py

The names are never indexed. It takes about twenty seconds, and writes the figure to build/search.png.
"""

import ast
import sysconfig
from pathlib import Path

from matplotlib.figure import Figure

from jaxnets import search
from jaxnets.figures import save_figure
from jaxnets.search.options import RANKERS

MIN_DOCSTRING_LENGTH = 80
CUTOFFS = (1, 2, 5, 10, 20, 50, 100)


def collect_function_names(max_file_count: int | None) -> dict[str, str]:
    """Return the name of each function of the standard library that has a long docstring, by that docstring."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]) if path.parent.name != "test"]
    names = {}
    for path in paths[:max_file_count]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef):
                docstring = ast.get_docstring(node) or ""
                if len(docstring) > MIN_DOCSTRING_LENGTH:
                    names[docstring] = node.name
    return names


def main(max_file_count: int | None = None, output: Path = Path("build/search.png")) -> dict[str, float]:
    """Draw each ranker's recall at several cutoffs, and return its recall at 10."""
    names = collect_function_names(max_file_count)
    index = search.index(list(names))
    queries = {str(row): name.replace("_", " ").strip() for row, name in enumerate(names.values(), 1)}
    queries = {id: text for id, text in queries.items() if " " in text and index.encode(text)}
    qrels = {id: {id: 1} for id in queries}

    figure = Figure(figsize=(6, 4))
    axes = figure.subplots()
    recalls = {}
    for ranker in RANKERS:
        run = index.run(queries, max(CUTOFFS), ranker=ranker)
        evaluation = search.evaluate(run, qrels, [f"R@{cutoff}" for cutoff in CUTOFFS])
        recalls[ranker] = evaluation["R@10"]
        print(f"{ranker}: {recalls[ranker]:.1%} of {len(queries):,} functions are in the top 10")
        axes.semilogx(CUTOFFS, list(evaluation.means.values()), "o-", label=ranker)
    axes.set(xlabel="cutoff", ylabel="recall")
    axes.legend()
    output.parent.mkdir(exist_ok=True)
    save_figure(figure, output)
    return recalls


if __name__ == "__main__":
    main()
