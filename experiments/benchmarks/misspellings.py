"""Query logs with synthetic typing errors, and their baseline corrector: an edit-distance dictionary."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

type Pairs = list[tuple[str, str]]
"""Each typed query with the intended one."""

EVALUATION_FRACTION = 0.1
MIN_SPLIT_SIZE = 1000


def read_trec_questions(data_directory: Path) -> list[str]:
    lines = (data_directory / "classification/trec/TREC.train").read_bytes().splitlines()
    return [line.decode("latin-1").split(" ", 1)[1] for line in lines]


def read_cosqa_queries(data_directory: Path) -> list[str]:
    lines = (data_directory / "retrieval/cosqa/queries.jsonl").read_text().splitlines()
    return [json.loads(line)["text"] for line in lines]


def add_typing_error(query: str, rng: np.random.Generator) -> str:
    """Delete, insert, substitute or transpose a character, which may be a space. One query in five is unchanged."""
    index = rng.integers(len(query) - 1)
    letter = rng.choice(list(ascii_lowercase))
    first, second = query[index : index + 2]
    replacement = rng.choice([second, letter + first + second, letter + second, second + first, first + second])
    return " ".join(f"{query[:index]}{replacement}{query[index + 2 :]}".split())


def make_splits(queries: Iterable[str], copy_count: int) -> dict[str, Pairs]:
    """Split the distinct lowercased queries, and misspell each training query `copy_count` times."""
    rng = np.random.default_rng(0)
    distinct_queries = rng.permutation(sorted({" ".join(query.lower().split()) for query in queries})).tolist()
    size = int(EVALUATION_FRACTION * len(distinct_queries))
    evaluation_copy_count = math.ceil(MIN_SPLIT_SIZE / size)
    queries_by_split = {
        "test": distinct_queries[:size] * evaluation_copy_count,
        "valid": distinct_queries[size : 2 * size] * evaluation_copy_count,
        "train": distinct_queries[2 * size :] * copy_count,
    }
    return {
        split: [(add_typing_error(query, rng), query) for query in split_queries]
        for split, split_queries in queries_by_split.items()
    }


def correct_with_dictionary(queries: Sequence[str], correct_queries: Iterable[str], max_distance: int) -> list[str]:
    """Replace each unknown word with the nearest known one within `max_distance`; the most frequent wins a tie."""
    counts = Counter(word for query in correct_queries for word in query.split())
    words = [word for word, _ in counts.most_common()]

    def correct_word(word: str) -> str:
        if word in counts:
            return word
        match = process.extractOne(word, words, scorer=OSA.distance, score_cutoff=max_distance)
        return word if match is None else match[0]

    return [" ".join(map(correct_word, query.split())) for query in queries]
