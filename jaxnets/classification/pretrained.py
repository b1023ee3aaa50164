"""Starting a classifier from pretrained word vectors."""

from dataclasses import dataclass

import numpy as np

from jaxnets.data.vocabulary import RESERVED_TOKENS, Vocabulary
from jaxnets.embeddings.model import WordVectors
from jaxnets.embeddings.pretrained import copy_pretrained_rows

_PRETRAINED_SCALE = 0.2


@dataclass(frozen=True)
class PretrainedEmbeddings:
    """A vocabulary that is extended with pretrained words, and its embedding table.

    Attributes:
        vocabulary: The training texts' words, followed by others, which new texts may hold.
        table: The embeddings, of shape `[len(vocabulary), dim]`.
        copied_count: How many of the training texts' words have a pretrained vector.
    """

    vocabulary: Vocabulary
    table: np.ndarray
    copied_count: int


def extend_embeddings(
    vocabulary: Vocabulary, initial_table: np.ndarray, vectors: WordVectors, max_added_count: int
) -> PretrainedEmbeddings:
    """Copy `vectors` over the rows of `initial_table`, and append the most frequent words that it lacks."""
    frequent_words = [word for word in vectors.words[:max_added_count] if list(vocabulary.tokenize(word)) == [word]]
    tokens = list(dict.fromkeys([*vocabulary.tokens, *map(str, frequent_words)]))
    added_count = len(tokens) - len(vocabulary)
    table = np.pad(initial_table, ((0, added_count), (0, 0)))
    words = slice(len(RESERVED_TOKENS), None)
    copied_count = copy_pretrained_rows(vectors, tokens[words], table[words], _PRETRAINED_SCALE, added_count)
    return PretrainedEmbeddings(Vocabulary(tokens, vocabulary.tokenizer), table, copied_count)
