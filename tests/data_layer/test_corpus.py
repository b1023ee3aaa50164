import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from jaxnets.data import sources
from jaxnets.data.corpus import CorpusSummary, VocabularyLimits, open_corpus
from jaxnets.data.documents import CorpusReader
from jaxnets.data.encoding import DOCUMENT_BOUNDARY
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.errors import InputError


def read_documents(chunks, min_count=1):
    with open_corpus(chunks, Tokenizer.WORDS, VocabularyLimits(min_count)) as corpus:
        ids = np.concatenate(list(corpus.read_chunks(50)))
    documents = np.split(ids, np.flatnonzero(ids == DOCUMENT_BOUNDARY) + 1)[:-1]
    return [[corpus.words[word_id] for word_id in document[:-1]] for document in documents]


@pytest.mark.parametrize("block_bytes", [7, 64, 1000])
def test_counts_and_documents_do_not_depend_on_block_boundaries(monkeypatch, block_bytes):
    monkeypatch.setattr(sources, "BLOCK_BYTES", block_bytes)
    rng = random.Random(block_bytes)
    lines = [[f"é{int(rng.paretovariate(0.5))}" for _ in range(rng.randrange(9))] for _ in range(80)]
    counts = Counter(word for line in lines for word in line)
    expected = [[word for word in line if counts[word] >= 3] for line in lines]
    Path("a.txt").write_bytes("\r\n".join(map(" ".join, lines)).encode())
    assert read_documents(CorpusReader().read_chunks("a.txt"), 3) == list(filter(None, expected))


def test_token_lists_are_kept_unchanged():
    token_lists = [["New York", "A,", ""], ["e\u0301", "x\ny"]]
    assert read_documents(CorpusReader().read_chunks(iter(token_lists))) == token_lists


def test_removed_words_are_counted():
    limits = VocabularyLimits(min_count=2, max_vocab=2)
    with open_corpus(["a a a a b b b\n", "c c d e\n"], Tokenizer.WORDS, limits) as corpus:
        assert corpus.words == ["a", "b"]
        assert corpus.counts.tolist() == [4, 3]
        assert corpus.max_document_length == 7
        assert corpus.summary == CorpusSummary(11, 5, rare_tokens=2, rare_words=2, surplus_tokens=2, surplus_words=1)


def test_a_corpus_without_words_is_refused():
    with pytest.raises(InputError, match="the corpus is empty"):
        read_documents([" \n...\n"])
