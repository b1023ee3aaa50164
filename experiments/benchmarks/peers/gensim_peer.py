"""gensim's side of the benchmarks. Usage: gensim_peer.py TASK ARGUMENT..."""

import csv
import json
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

from gensim.models import FastText, KeyedVectors, Phrases, Word2Vec
from gensim.models.fasttext import save_facebook_model
from gensim.models.word2vec import LineSentence

WORKERS = os.process_cpu_count()


def train_word2vec(corpus: str, output: str, objective: str, learning_rate: str, seed: str) -> None:
    options = {"sg": objective == "skipgram", "alpha": float(learning_rate), "seed": int(seed)}
    Word2Vec(corpus_file=corpus, workers=WORKERS, **options).save(output)


def train_large_vocabulary(corpus: str, output: str) -> None:
    Word2Vec(corpus_file=corpus, vector_size=300, epochs=1, min_count=1, workers=WORKERS).save(output)


def train_fasttext(corpus: str, output: str, learning_rate: str) -> None:
    save_facebook_model(FastText(corpus_file=corpus, sg=1, alpha=float(learning_rate), workers=WORKERS), output)


def train_with_phrases(corpus: str, output: str) -> None:
    phrases = Phrases(LineSentence(corpus), scoring="npmi", threshold=0.5).freeze()
    Path(output).write_text("".join(" ".join(tokens) + "\n" for tokens in phrases[LineSentence(corpus)]))
    Word2Vec(corpus_file=output, sg=1, epochs=1, workers=WORKERS).save(output)


def train_items(table: str, output: str) -> None:
    sessions = defaultdict(list)
    with Path(table).open() as file:
        for row in sorted(csv.DictReader(file), key=lambda row: int(row["time"])):
            sessions[row["session"]].append(row["item"])
    Word2Vec(list(sessions.values()), sg=1, workers=WORKERS).wv.save_word2vec_format(output, binary=True)


def export_vectors(model: str, output: str) -> None:
    Word2Vec.load(model).wv.save_word2vec_format(output, binary=True)


def time_queries(vectors: str, words: str, output: str) -> None:
    start = time.perf_counter()
    model = KeyedVectors.load_word2vec_format(vectors, binary=True)
    loaded = time.perf_counter()
    neighbours = [[neighbour for neighbour, _ in model.most_similar(word)] for word in words.split()]
    print(json.dumps({"load": loaded - start, "single": time.perf_counter() - loaded, "neighbours": neighbours}))
    model.save(output)


def print_similar(model: str, word: str) -> None:
    print(KeyedVectors.load(model, mmap="r").most_similar(word))


TASKS = {
    "train": train_word2vec,
    "train_large": train_large_vocabulary,
    "fasttext": train_fasttext,
    "phrases": train_with_phrases,
    "items": train_items,
    "export": export_vectors,
    "query": time_queries,
    "similar": print_similar,
}

if __name__ == "__main__":
    TASKS[sys.argv[1]](*sys.argv[2:])
