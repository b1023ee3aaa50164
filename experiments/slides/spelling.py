"""Correcting misspelt queries with a character encoder-decoder, beside looking up each word's nearest neighbour.

    .venv/bin/python experiments/slides/spelling.py

Queries are runs of words from Python's reference manual, with random typing errors. No test query is trained on. The
image is build/spelling.png.
"""

import re
import runpy
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from jaxnets import seq2seq
from jaxnets.metrics import evaluate_generation

MISSPELLINGS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "misspellings.py"))
VOCABULARY_SIZE = 500
EXAMPLE_COUNT = 8


def make_queries() -> list[str]:
    """Return the distinct runs of two or three frequent words."""
    words = re.findall(r"\b[a-z]{2,12}\b", " ".join(topics.values()).lower())
    frequent_words = {word for word, _ in Counter(words).most_common(VOCABULARY_SIZE)}
    runs = (words[start : start + 2 + start % 2] for start in range(len(words) - 2))
    return sorted({" ".join(run) for run in runs if frequent_words.issuperset(run)})


def main(query_count: int = 10_000, epochs: int = 3, **options: object) -> None:
    rng = np.random.default_rng(0)
    queries = rng.permutation(make_queries())[:query_count].tolist()
    pairs = [(MISSPELLINGS["add_typing_error"](query, rng), query) for query in queries]
    test_size = len(pairs) // 10
    model = seq2seq.train(pairs[test_size:], level="char", epochs=epochs, progress=True, **options)

    sources = [typed for typed, _ in pairs[:test_size]]
    outputs_by_method = {
        "unchanged": sources,
        "nearest word": MISSPELLINGS["correct_with_dictionary"](sources, queries[test_size:], 2),
        "encoder-decoder": model.predict(sources),
    }
    for method, outputs in outputs_by_method.items():
        report = evaluate_generation(outputs, [[query] for query in queries[:test_size]])
        print(f"{method}: {report.exact_match:.1%} correct")
    for (typed, intended), output in zip(pairs, outputs_by_method["encoder-decoder"][:EXAMPLE_COUNT], strict=False):
        print(f"{typed:30} → {output:30}", "" if output == intended else f"(intended: {intended})")
    Path("build").mkdir(exist_ok=True)
    model.plot(sources[0], "build/spelling.png")


if __name__ == "__main__":
    main()
