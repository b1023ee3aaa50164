"""Text whose correct vectors are known: the words of a topic share their contexts, and no others do."""

import numpy as np


def make_topic_lines(count, length=10, topics="abcde", size=8, seed=0):
    rng = np.random.default_rng(seed)
    return [
        " ".join(f"{topic}{word_id}" for word_id in rng.integers(size, size=length))
        for topic in rng.choice(list(topics), count)
    ]


def compute_topic_purity(model, words=None, k=3):
    """Return the fraction of the words' nearest neighbours that are of their own topic."""
    words = list(words or model)
    neighbour_lists = zip(words, model.similar(words, k), strict=True)
    return np.mean([word[0] == other[0] for word, neighbours in neighbour_lists for other, _ in neighbours])
