"""Small collections for the tests of search."""

import zlib
from pathlib import Path

import numpy as np


def make_topic_documents(topics="abcd", count=30):
    """Return `count` documents for each topic. A topic has 40 words of its own, such as `aw7`."""
    generator = np.random.default_rng(0)
    return {
        f"{topic}{row}": " ".join(f"{topic}w{word}" for word in generator.integers(40, size=12))
        for topic in topics
        for row in range(count)
    }


def write_files(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def get_ids(hits):
    return [hit.id for hit in hits]


class HashingEncoder:
    """A text encoder that sums a random vector for each word. "car" and "automobile" share theirs."""

    def __init__(self, seed=0):
        self.seed = seed
        self.encoded_texts = []

    def __call__(self, texts):
        self.encoded_texts += texts
        return [sum(map(self.embed_word, text.split()), np.zeros(64)) for text in texts]

    def embed_word(self, word):
        word = word.replace("automobile", "car")
        return np.random.default_rng([self.seed, zlib.crc32(word.encode())]).normal(size=64)
