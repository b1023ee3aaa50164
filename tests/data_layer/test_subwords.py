import pickle
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from jaxnets.data.subwords import SubwordVocabulary, generate_merges
from jaxnets.data.units import choose_level, fit_units
from jaxnets.data.vocabulary import UNKNOWN_ID


def generate_reference_merges(word_counts):
    """Recount all pairs for each merge, as the paper does."""
    words = {" ".join(word): count for word, count in word_counts}
    while True:
        pair_counts = Counter()
        for word, count in words.items():
            for pair in pairwise(word.split()):
                pair_counts[pair] += count
        best = min(pair_counts, key=lambda pair: (-pair_counts[pair], pair), default=None)
        if best is None or pair_counts[best] < 2:
            return
        yield best
        words = {re.sub(rf"\b{' '.join(best)}\b", "".join(best), word): count for word, count in words.items()}


@pytest.mark.parametrize("seed", range(5))
def test_merges_match_the_reference_algorithm(seed):
    rng = np.random.default_rng(seed)
    word_counts = Counter("".join(rng.choice(list("abc"), rng.integers(1, 9))) for _ in range(150)).most_common()
    assert list(generate_merges(word_counts)) == list(generate_reference_merges(word_counts))


def test_subwords_round_trip():
    texts = ["Low, lower; lowest!", "", "नमस्ते 東京 🙂 <unk> 3.14", "the lowest low"] * 3
    vocabulary = SubwordVocabulary.fit(texts, 60)
    assert [vocabulary.decode(row) for row in vocabulary.encode(texts)] == texts
    expected = [vocabulary.tokens.index(" low"), UNKNOWN_ID]
    assert vocabulary.encode(["lowß"]).values.tolist() == expected
    assert pickle.loads(pickle.dumps(vocabulary)).encode(["lowß"]).values.tolist() == expected


def test_level_depends_on_the_texts():
    assert choose_level(["AH B", "K AH T"] * 50) == "word"
    assert choose_level([f"query {index}" for index in range(100)]) == "char"
    assert choose_level([f"a much longer sentence, with the number {index}" for index in range(100)]) == "subword"


@pytest.mark.parametrize("level", ["word", "char", "subword"])
def test_units_keep_case_and_punctuation(level):
    texts = ["Hello, World!", "Hello again."]
    units, rows = fit_units(texts, level, max_vocab=None)
    assert [units.decode(row) for row in rows] == texts
