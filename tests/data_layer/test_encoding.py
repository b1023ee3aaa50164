import random

import pytest

from jaxnets.data.encoding import DOCUMENT_BOUNDARY, encode_chunk
from jaxnets.data.tokenizer import Tokenizer

ALPHABET = [*"aB1 .,-'_\t\néßİ東京のก\u00a0\u200b\x1c😀", "  ", "e\u0301", "हि"]


@pytest.mark.parametrize("tokenizer", Tokenizer)
def test_bulk_encoding_agrees_with_the_tokenizer(tokenizer):
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices(ALPHABET, k=rng.randrange(40))) + "\n"
        words, ids = encode_chunk(text, tokenizer)
        actual = [None if word_id == DOCUMENT_BOUNDARY else words[word_id].as_py() for word_id in ids]
        assert actual == [token for line in text.split("\n")[:-1] for token in [*tokenizer(line), None]], repr(text)
