"""`bm25s`, alone and joined with a NumPy dense search. Usage: search_peer.py FUNCTION ARGUMENT..."""

import json
import sys
import time
from functools import partial
from itertools import batched
from pathlib import Path

import bm25s
import numpy as np
import Stemmer  # ty: ignore[import-not-found]

BATCH_SIZE = 256
DIM = 256
DENSE_WEIGHT = 0.4

tokenize = partial(bm25s.tokenize, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)


def look_up_terms(model: bm25s.BM25, texts: list[str]) -> list[list[int]]:
    return list(map(model.get_tokens_ids, tokenize(texts, return_ids=False)))  # ty: ignore[invalid-argument-type]


def read_rows(path: str) -> list[dict]:
    return list(map(json.loads, Path(path).read_text().splitlines()))


def build_model(texts: list[str]) -> bm25s.BM25:
    model = bm25s.BM25()
    model.index(tokenize(texts), show_progress=False)
    return model


def select_best(scores: np.ndarray, ids: np.ndarray, k: int) -> dict[str, float]:
    best = np.argpartition(scores, -k)[-k:]
    best = best[np.argsort(-scores[best])]
    return dict(zip(ids[best].tolist(), scores[best].tolist(), strict=True))


def build_index(documents_path: str, output_directory: str) -> None:
    """Read, index and save. Unlike ours, the saved index holds no text."""
    build_model([row["text"] for row in read_rows(documents_path)]).save(output_directory, show_progress=False)


def time_hybrid_queries(documents_path: str, queries_path: str, k: str) -> None:
    """Print the time of a weighted sum of BM25 and a cosine. The vectors are random, since only time counts."""
    rows = read_rows(documents_path)
    queries = json.loads(Path(queries_path).read_text())
    model = build_model([row["text"] for row in rows])
    ids = np.array([row["id"] for row in rows], object)
    rng = np.random.default_rng(0)
    term_vectors = rng.random((len(model.vocab_dict), DIM), np.float32)
    document_vectors = rng.random((len(ids), DIM), np.float32)

    start_time = time.perf_counter()
    run = []
    for batch in batched(queries, BATCH_SIZE, strict=False):
        term_lists = look_up_terms(model, list(batch))
        query_vectors = np.array([term_vectors[terms].sum(axis=0) for terms in term_lists])
        for terms, dense in zip(term_lists, query_vectors @ document_vectors.T, strict=True):
            lexical = model.get_scores_from_ids(terms)
            scores = lexical * ((1 - DENSE_WEIGHT) / (lexical.max() or 1)) + dense * (DENSE_WEIGHT / (dense.max() or 1))
            run.append(select_best(scores, ids, int(k)))
    print(time.perf_counter() - start_time)


def save_scores(collection_path: str, output_path: str) -> None:
    """Save the BM25 scores of shape `[queries, documents]` for a file of `{"documents": […], "queries": […]}`."""
    collection = json.loads(Path(collection_path).read_text())
    model = build_model(collection["documents"])
    np.save(output_path, [model.get_scores_from_ids(terms) for terms in look_up_terms(model, collection["queries"])])


if __name__ == "__main__":
    functions = {function.__name__: function for function in (build_index, time_hybrid_queries, save_scores)}
    functions[sys.argv[1]](*sys.argv[2:])
