from collections import Counter

import numpy as np
import pytest

from jaxnets.data import phrases
from jaxnets.data.corpus import VocabularyLimits, open_corpus
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.embeddings import train


@pytest.fixture
def lines():
    rng = np.random.default_rng(0)
    parts = ["new york city", "new", "los angeles", *(f"w{index}" for index in range(20))]
    return [" ".join(rng.choice(parts, 6)) for _ in range(500)]


@pytest.mark.parametrize("chunk_length", [1 << 22, 7])
def test_joining_phrases_equals_replacing_them_in_the_text(lines, chunk_length, monkeypatch):
    monkeypatch.setattr(phrases, "_CHUNK_LENGTH", chunk_length)
    text = "\n".join([*lines, "los", "angeles", ""])
    with open_corpus([text], Tokenizer.WORDS) as corpus:
        joined = phrases.join_corpus_phrases(corpus, VocabularyLimits(), 0.5)
        tokens = np.array([*joined.words, "\n"])[np.concatenate(list(joined.read_chunks(100)))]
    expected = text.replace("new york", "new_york").replace("los angeles", "los_angeles")
    assert " ".join(tokens).replace(" \n ", "\n").replace(" \n", "\n") == expected
    assert dict(zip(joined.words, joined.counts.tolist(), strict=True)) == Counter(expected.split())
    assert joined.phrase_count == 2


def test_a_model_finds_its_phrases_in_unnormalised_queries(lines):
    model = train(lines, phrases=2, dim=8, epochs=5)
    assert {word for word in model if "_" in word} == {"new_york_city", "los_angeles"}
    assert model["New York City"].tolist() == model["new_york_city"].tolist()
    expected = model.unit_vectors[model.index("new_york_city")]
    np.testing.assert_allclose(model.embed("New York City!"), expected, atol=1e-6)
