"""Pretrained encoders beside sentence-transformers and ONNX Runtime, and their scores on STS, XQuAD and WikiQA.

.venv/bin/python experiments/benchmarks/encoders.py DATA [PART...]
"""

import csv
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from harness import JAXNETS, WORK_DIRECTORY, Context, Measurement, run_benchmark, time_process

from jaxnets import encoders, matching
from jaxnets.data.collection import read_documents, read_queries
from jaxnets.metrics.correlation import compute_spearman
from jaxnets.metrics.runs import evaluate_run

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
STATIC = "minishlab/potion-base-8M"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MIN_ABSTRACT_WORDS = 30  # half of CACM's records are only a title

_QUERY_PROGRAM = """
import sys, numpy
from jaxnets import encoders
name, fingerprint, text_path, output_path = sys.argv[1:]
numpy.save(output_path, encoders.load_query_encoder(name, fingerprint=fingerprint).embed(open(text_path)))
"""


def read_abstracts(data_directory: Path, *collections: str) -> list[str]:
    paths = [data_directory / "retrieval" / name / "corpus.jsonl" for name in collections]
    documents = [text.split() for path in paths for text in read_documents(path).values()]
    return list(dict.fromkeys(" ".join(words) for words in documents if len(words) >= MIN_ABSTRACT_WORDS))


def read_sts(path: Path) -> tuple[list[tuple[str, str]], list[float]]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [(row["sentence1"], row["sentence2"]) for row in rows], [float(row["score"]) for row in rows]


def time_encoding(context: Context, task: str, texts: Sequence[str], peers: Sequence[str]) -> Iterator[Measurement]:
    """Time each tool's whole process once, and compare its embeddings with ours."""
    text_path = WORK_DIRECTORY / "encoder_texts.txt"
    text_path.write_text("".join(f"{text}\n" for text in texts))
    output_path = WORK_DIRECTORY / "encoder_output.npy"
    model = encoders.load_bi_encoder(MINILM)
    if len(texts) == 1:
        result = time_process(sys.executable, "-c", _QUERY_PROGRAM, MINILM, model.fingerprint, text_path, output_path)
    else:
        result = time_process(JAXNETS, "encode", MINILM, text_path, "-o", output_path, "--quiet")
    embeddings = np.load(output_path)
    token_count = model.preprocessor.tokenize(texts).ids.lengths.sum()
    yield Measurement(task, "jaxnets", result.seconds, f"{token_count:,} tokens, {result.megabytes:,} MB")
    for peer in peers:
        result = time_process(*context.get_peer_command("encoder"), peer, text_path, output_path)
        difference = np.abs(np.load(output_path) - embeddings).max()
        yield Measurement(task, peer, result.seconds, f"largest difference {difference:.0e}, {result.megabytes:,} MB")


def measure_abstracts(context: Context) -> Iterator[Measurement]:
    texts = read_abstracts(context.data_directory, "cacm", "cisi")[:2000]
    yield from time_encoding(context, "2,000 abstracts", texts, ["sentence-transformers"])


def measure_few_abstracts(context: Context) -> Iterator[Measurement]:
    yield from time_encoding(
        context, "200 abstracts", read_abstracts(context.data_directory, "cisi")[:200], ["onnxruntime"]
    )


def measure_short_texts(context: Context) -> Iterator[Measurement]:
    data_directory = context.data_directory
    questions = (data_directory / "classification/trec/TREC.train").read_text("latin-1").splitlines()
    texts = [line.partition(" ")[2] for line in questions]
    for name in ("en-dev.csv", "en-test.csv"):
        pairs, _ = read_sts(data_directory / "sts" / name)
        texts += [" ".join(sentence.split()) for pair in pairs for sentence in pair]
    distinct_texts = list(dict.fromkeys(texts))[:10_000]
    task = f"{len(distinct_texts):,} short texts"
    yield from time_encoding(context, task, distinct_texts, ["sentence-transformers", "onnxruntime"])


def measure_query(context: Context) -> Iterator[Measurement]:
    texts = ["how do neural networks rank documents"]
    yield from time_encoding(context, "one query", texts, ["sentence-transformers", "onnxruntime"])


def measure_sts(context: Context) -> Iterator[Measurement]:
    for name, language in [(STATIC, "en"), (MINILM, "en"), (MULTILINGUAL, "de")]:
        pairs, labels = read_sts(context.data_directory / "sts" / f"{language}-test.csv")
        correlation = compute_spearman(encoders.load(name).score(pairs), labels)
        yield Measurement(f"STS, {language}", name.partition("/")[2], result={"Spearman": round(correlation, 3)})


def measure_xquad(context: Context) -> Iterator[Measurement]:
    model = encoders.load_bi_encoder(MULTILINGUAL)
    directory = context.data_directory / "retrieval/xquad"
    documents = read_documents(directory / "de/corpus.jsonl")
    document_embeddings = model.embed(documents.values(), normalize=True, warn_truncated=False)
    for language in ("de", "zh"):
        queries = read_queries(directory / language / "queries.jsonl")
        scores = model.embed(queries.values(), normalize=True) @ document_embeddings.T
        run = {id: dict(zip(documents, row, strict=True)) for id, row in zip(queries, scores.tolist(), strict=True)}
        ndcg = evaluate_run(run, directory / "de/qrels/test.tsv", "nDCG@10")["nDCG@10"]
        task = f"XQuAD, {language} questions, de paragraphs"
        yield Measurement(task, MULTILINGUAL.partition("/")[2], result={"nDCG@10": round(ndcg, 3)})


def get_wikiqa_path(context: Context, split: str) -> Path:
    return context.data_directory / f"matching/wikiqa/WikiQA-{split}.txt"


def evaluate_on_wikiqa(context: Context, tool: str, source: str | Path) -> Measurement:
    """Score the answerable test questions, as published results do."""
    with get_wikiqa_path(context, "test").open() as file:
        rows = [line.rstrip("\n").split("\t") for line in file]
    answerable_queries = {query for query, _, label in rows if label == "1"}
    pairs = [(query, document, int(label)) for query, document, label in rows if query in answerable_queries]
    evaluation = matching.load(source).evaluate(pairs)
    return Measurement("WikiQA", tool, result={name: round(evaluation[name], 3) for name in ("MAP", "MRR")})


def measure_wikiqa_pretrained(context: Context) -> Iterator[Measurement]:
    yield evaluate_on_wikiqa(context, "pretrained", f"hf://{CROSS_ENCODER}")


def measure_wikiqa(context: Context) -> Iterator[Measurement]:
    """Fine-tune with the defaults. An interrupted run resumes from its checkpoint."""
    model_path = WORK_DIRECTORY / "wikiqa_cross_encoder"
    if not model_path.exists():
        options = {"valid": get_wikiqa_path(context, "dev"), "output": model_path, "resume": True, "progress": True}
        matching.train(get_wikiqa_path(context, "train"), from_=CROSS_ENCODER, **options)
    yield evaluate_on_wikiqa(context, "fine-tuned", model_path)


if __name__ == "__main__":
    parts = {
        "abstracts": measure_abstracts,
        "few_abstracts": measure_few_abstracts,
        "short_texts": measure_short_texts,
        "query": measure_query,
        "sts": measure_sts,
        "xquad": measure_xquad,
        "wikiqa_pretrained": measure_wikiqa_pretrained,
        "wikiqa": measure_wikiqa,
    }
    run_benchmark("encoders", __doc__, parts, ["sentence-transformers", "torch", "onnxruntime"])
