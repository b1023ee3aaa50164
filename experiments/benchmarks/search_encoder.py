"""Search with a pretrained encoder, beside bm25s joined with the same encoder by hand.

    .venv/bin/python experiments/benchmarks/search_encoder.py DATA [PART...]

Encoding the collections takes about 15 minutes on two cores. The vectors are cached by text in the work directory.
"""

import hashlib
import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from harness import JAXNETS, WORK_DIRECTORY, Context, Measurement, run_benchmark

from jaxnets import encoders, search
from jaxnets.data.collection import read_documents, read_queries
from jaxnets.data.formats.trec import Qrels, Run, read_qrels
from jaxnets.similarity import select_top_k

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
REPORT_COLLECTIONS = {"CISI": "cisi", "CACM": "cacm", "Vaswani": "vaswani", "SciFact": "scifact"}
FUSION_DEPTH = 1000
MEASURE = "nDCG@10"


class CachedEncoder:
    """A symmetric bi-encoder that stores each text's vector on disk."""

    def __init__(self, name: str) -> None:
        self._model = encoders.load_bi_encoder(name)
        self._directory = WORK_DIRECTORY / "embeddings" / name.replace("/", "--")
        self._directory.mkdir(parents=True, exist_ok=True)
        self._vectors = {}
        for path in self._directory.glob("*.npz"):
            with np.load(path) as arrays:
                self._vectors.update(zip(arrays["keys"].tolist(), arrays["vectors"], strict=True))

    def __getattr__(self, name: str) -> object:
        return getattr(self._model, name)

    def embed(self, texts: Sequence[str], **_options: object) -> np.ndarray:
        keys = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._vectors}
        if missing:
            vectors = self._model.embed(list(missing.values()), normalize=True, warn_truncated=False)
            np.savez(self._directory / next(iter(missing)), keys=list(missing), vectors=vectors)
            self._vectors.update(zip(missing, vectors, strict=True))
        return np.array([self._vectors[key] for key in keys])


@dataclass(frozen=True)
class Collection:
    """A collection's file of documents, and its judged queries."""

    path: Path
    queries: dict[str, str]
    qrels: Qrels

    @classmethod
    def read(cls, data_directory: Path, name: str, split: str = "test") -> Collection:
        directory = data_directory / "retrieval" / name
        is_trec = name == "vaswani"
        qrels = read_qrels(directory / "qrels" if is_trec else directory / "qrels" / f"{split}.tsv")
        queries = read_queries(directory / "query-text.trec" if is_trec else directory)
        return cls(directory / "doc-text.trec" if is_trec else directory, {id: queries[id] for id in qrels}, qrels)

    def evaluate(self, run: Run) -> float:
        return search.evaluate(run, self.qrels, MEASURE)[MEASURE]


def scale_top_scores(scores: np.ndarray) -> np.ndarray:
    """Min-max scale each row over its best `FUSION_DEPTH` scores. The others become 0."""
    best = select_top_k(scores, FUSION_DEPTH).scores
    return ((scores - best[:, -1:]) / np.maximum(best[:, :1] - best[:, -1:], 1e-9)).clip(0)


def score_baselines(context: Context, collection: Collection, encoder: CachedEncoder) -> dict[str, float]:
    """Evaluate bm25s, the encoder on each document's first 256 tokens, and the sum of their scaled scores."""
    documents = read_documents(collection.path)
    texts = {"documents": list(documents.values()), "queries": list(collection.queries.values())}
    texts_path = WORK_DIRECTORY / "collection.json"
    scores_path = WORK_DIRECTORY / "bm25s-scores.npy"
    texts_path.write_text(json.dumps(texts))
    subprocess.run(
        list(map(str, [*context.get_peer_command("search"), "save_scores", texts_path, scores_path])), check=True
    )
    bm25 = np.load(scores_path)
    cosines = encoder.embed(texts["queries"]) @ encoder.embed(texts["documents"]).T
    ids = np.array(list(documents), object)

    def evaluate_scores(scores: np.ndarray) -> float:
        rows = zip(collection.queries, *select_top_k(scores, 100), strict=True)
        return collection.evaluate(
            {id: dict(zip(ids[best], values.tolist(), strict=True)) for id, best, values in rows}
        )

    return {
        "bm25s": evaluate_scores(bm25),
        "MiniLM": evaluate_scores(cosines),
        "by hand": evaluate_scores(scale_top_scores(bm25) + scale_top_scores(cosines)),
    }


def measure_quality(context: Context, title: str, name: str) -> Iterator[Measurement]:
    encoder = CachedEncoder(ENCODER)
    collection = Collection.read(context.data_directory, name)
    scores = score_baselines(context, collection, encoder)
    index = search.index(collection.path, encoder=encoder)
    scores["jaxnets"] = collection.evaluate(index.run(collection.queries, 10))
    gains = {f"gain {tool}": f"{scores[tool] / scores['bm25s'] - 1:+.1%}" for tool in ("by hand", "jaxnets")}
    yield Measurement(MEASURE, title, result={tool: round(score, 4) for tool, score in scores.items()} | gains)


def measure_startup(context: Context) -> Iterator[Measurement]:
    """Time the whole command with a warm compilation cache, which the first run fills."""
    path = WORK_DIRECTORY / "encoder.index"
    if not path.exists():
        search.index(context.data_directory / "retrieval" / "cisi", encoder=CachedEncoder(ENCODER), output=path)
    seconds = []
    for _ in range(6):
        start_time = time.perf_counter()
        subprocess.run([JAXNETS, "search", "query", path, "automatic indexing"], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start_time)
    yield Measurement("`search query` with MiniLM, 1,460 abstracts", "jaxnets", round(median(seconds[1:]), 3))


if __name__ == "__main__":
    parts = {
        f"encoder_{name}": partial(measure_quality, title=title, name=name)
        for title, name in REPORT_COLLECTIONS.items()
    }
    run_benchmark("search", __doc__, parts | {"encoder_startup": measure_startup}, ["bm25s", "pystemmer", "scipy"])
