"""The models, checkpoints and commands that are recorded from release 0.2.0.

Everything here uses only calls that the release documents, so it runs under that release and under today's code.
Relative paths name the files of `data/inputs`.
"""

import importlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

DATA_DIRECTORY = Path(__file__).parent / "data"

TRAINING_INPUTS = {
    "embeddings": "corpus.txt",
    "search": "documents.jsonl",
    "matching": "answers.csv",
    "ranking": "train.letor",
    "clicks": "clicks.csv",
    "classification": "reviews.csv",
    "language": "corpus.txt",
    "seq2seq": "pairs.csv",
    "responses": "dialogues.jsonl",
}
TEXTS = ["cold brew coffee", "the river boat", "Kite, wind and TEA!", "milk"]
QUERIES = {"1": "cold coffee", "2": "river boats", "3": "the kite in the wind", "4": "lighthouse"}
SOURCES = ["cold brew", "river boat lake", "kite"]
CONVERSATIONS = [["cold coffee"], ["river boat", "lake sail"], ["tea", "milk", "kite wind"]]


@dataclass(frozen=True)
class Case:
    """A training run. `name` is `PACKAGE-VARIANT`, so that `pytest -k PACKAGE` selects it."""

    name: str
    options: dict = field(default_factory=dict)
    input_file: str | None = None

    @property
    def package_name(self):
        return self.name.partition("-")[0]

    def load(self, path):
        return importlib.import_module(f"jaxnets.{self.package_name}").load(path)

    def train(self, **run_options):
        package = importlib.import_module(f"jaxnets.{self.package_name}")
        train = package.index if self.package_name == "search" else package.train
        return train(self.input_file or TRAINING_INPUTS[self.package_name], **self.options, **run_options)

    def compute_outputs(self, model):
        """Return the model's outputs as JSON values."""
        outputs = _OUTPUT_FUNCTIONS[self.package_name](model, self)
        return json.loads(json.dumps(outputs, default=lambda array: np.asarray(array).tolist()))

    def compute_signature(self, model):
        """Return a vector that varies continuously with the model's parameters."""
        return np.ravel(_SIGNATURE_FUNCTIONS[self.package_name](model, self)).astype(float)


def copy_inputs():
    """Copy the input files to the working directory."""
    shutil.copytree(DATA_DIRECTORY / "inputs", ".", dirs_exist_ok=True)


def read_recording(name):
    return json.loads((DATA_DIRECTORY / f"{name}.json").read_text())


def _select_attributes(result, names):
    return {name: getattr(result, name) for name in names.split()}


def _compute_embeddings_outputs(model, case):
    outputs = _select_attributes(model, "words vectors output_vectors counts")
    outputs["similar"] = [list(neighbour) for neighbour in model.similar("Coffee", k=3)]
    outputs["embed"] = model.embed([*TEXTS, "New York tea"])
    outputs["objective"] = model.config["objective"]
    if case.options.get("subwords"):
        outputs["unseen_word"] = model["coffees"]
    return outputs


def _compute_search_outputs(index, case):
    # `QUERIES["4"]` matches only the last passage of the long document.
    queries = QUERIES if case.input_file == "long.jsonl" else {id: QUERIES[id] for id in "123"}
    outputs = {ranker: index.run(queries, k=5, ranker=ranker) for ranker in ("bm25", "dense", "hybrid")}
    outputs["query"] = [[hit.id, hit.score] for hit in index.query("sweet tea", k=3)]
    if "vectors" in case.options:
        outputs["pretrained_word"] = index.run({"1": "espresso"}, k=3, ranker="dense")
    return outputs


def _compute_matching_outputs(model, case):
    pairs = [(query, document) for query in [*TEXTS[:2], "unseen zebra"] for document in TEXTS]
    return {"predict": model.predict(pairs)}


def _compute_ranking_outputs(model, case):
    return {
        "predict": model.predict("test.letor"),
        "run": model.run("test.letor"),
        "nDCG@10": model.evaluate("test.letor")["nDCG@10"],
    }


def _compute_clicks_outputs(model, case):
    outputs = {"position_bias": model.position_bias, "perplexity": model.evaluate("test-clicks.csv").perplexity}
    if case.options["model"] not in ("gctr", "rctr"):  # which have no parameter for a document
        outputs["relevance"] = model.relevance()
    return outputs


def _predict_probabilities(model, case):
    return model.probabilities("test-numbers.csv" if case.input_file else [*TEXTS, "", "unseen zebra"])


def _compute_classification_outputs(model, case):
    outputs = {"labels": model.labels, "probabilities": _predict_probabilities(model, case)}
    outputs["validation"] = _select_attributes(model.validation, "accuracy macro_f1 rows")
    if case.options.get("model") in ("ngrams", "cnn"):
        outputs["explain"] = [[label, dict(phrases)] for label, phrases in model.explain(TEXTS[:2], 1)]
    return outputs


def _compute_language_outputs(model, case):
    return {
        "score": _select_attributes(model.score(TEXTS), "loss perplexity tokens unknown"),
        "sample": model.sample("cold ", length=4, temperature=0),
    } | ({"complete": model.complete("cold b", k=2, length=4)} if case.name.endswith("lstm") else {})


def _compute_seq2seq_outputs(model, case):
    return {"best": model.best(SOURCES, 2)}


def _compute_responses_outputs(model, case):
    if case.options["model"] == "retrieve":
        return {"best": model.best(CONVERSATIONS, 2)}
    return {
        "reply": model.reply(CONVERSATIONS[1], temperature=0),
        "perplexity": model.evaluate("dialogues.jsonl").perplexity,
    }


_OUTPUT_FUNCTIONS = {
    "embeddings": _compute_embeddings_outputs,
    "search": _compute_search_outputs,
    "matching": _compute_matching_outputs,
    "ranking": _compute_ranking_outputs,
    "clicks": _compute_clicks_outputs,
    "classification": _compute_classification_outputs,
    "language": _compute_language_outputs,
    "seq2seq": _compute_seq2seq_outputs,
    "responses": _compute_responses_outputs,
}


def _compute_embeddings_signature(model, case):
    centered = model.vectors - model.vectors.mean(axis=0)
    return centered / np.linalg.norm(centered)


def _compute_search_signature(index, case):
    run = index.run({id: QUERIES[id] for id in "123"}, ranker="dense")
    return [[scores.get(f"d{row}", 0) for row in range(12)] for scores in run.values()]


def _compute_responses_signature(model, case):
    if case.options["model"] == "retrieve":
        return [[cosine for _, cosine in replies] for replies in model.best(CONVERSATIONS, 5)]
    return np.log(model.evaluate("dialogues.jsonl").perplexity)


_SIGNATURE_FUNCTIONS = {
    "embeddings": _compute_embeddings_signature,
    "search": _compute_search_signature,
    "matching": lambda model, case: _compute_matching_outputs(model, case)["predict"],
    "ranking": lambda model, case: model.predict("test.letor"),
    "clicks": lambda model, case: [sorted(values.values()) for _, values in sorted(model.relevance().items())],
    "classification": _predict_probabilities,
    "language": lambda model, case: [score.loss for score in model.score_lines(TEXTS)],
    "seq2seq": lambda model, case: [outputs[0][1] for outputs in model.best(SOURCES, 1)],
    "responses": _compute_responses_signature,
}

_WORD2VEC = {"dim": 4, "epochs": 12, "workers": 1, "sample": 0}
_LOOP = {"epochs": 12, "patience": 12, "learning_rate": 0.03}
_SMALL = _LOOP | {"hidden": 4, "dim": 4}
_PRETRAINED = _LOOP | {"hidden": 4, "vectors": "vectors.txt"}

MODEL_CASES = [
    *(Case(f"embeddings-{name}", _WORD2VEC | {"objective": name}) for name in ("skipgram", "cbow", "softmax")),
    Case("embeddings-subwords", _WORD2VEC | {"subwords": True}),
    Case("embeddings-phrases", _WORD2VEC | {"phrases": 1}),
    Case("search-default", {"dim": 4, "epochs": 12}),
    Case("search-pretrained", {"dim": 4, "vectors": "vectors.txt"}),
    Case("search-long", {"dim": 4, "k1": 0.9, "b": 0.4}, "long.jsonl"),
    *(Case(f"matching-{name}", _SMALL | {"model": name}) for name in ("dssm", "drmm", "knrm", "matchpyramid")),
    # These two store 130 KB for each hidden unit.
    *(Case(f"matching-{name}", _SMALL | {"model": name, "hidden": 2}) for name in ("duet", "cdssm")),
    Case("matching-knrm-tuned", _SMALL | {"model": "knrm", "tune_vectors": True}),
    Case("matching-drmm-pretrained", _PRETRAINED | {"model": "drmm"}),
    Case("matching-matchpyramid-pretrained-tuned", _PRETRAINED | {"model": "matchpyramid", "tune_vectors": True}),
    Case("ranking-mlp", _LOOP | {"hidden": [4, 3], "ensemble": 2, "learning_rate": 0.004}),
    Case("ranking-linear", _LOOP | {"model": "linear"}),
    *(
        Case(f"clicks-{name}", _LOOP | {"model": name})
        for name in ("gctr", "rctr", "dctr", "cascade", "pbm", "ubm", "dbn")
    ),
    Case("clicks-neural", _LOOP | {"model": "neural", "hidden": 4}),
    Case("classification-ngrams", _LOOP | {"model": "ngrams"}),
    Case("classification-cnn", _SMALL | {"model": "cnn", "widths": [1, 2]}),
    Case("classification-mlp", _SMALL | {"model": "mlp"}),
    Case("classification-rnn", _SMALL | {"model": "rnn"}),
    Case("classification-cnn-frozen", _PRETRAINED | {"model": "cnn", "widths": [2], "freeze": True}),
    Case("classification-numbers", _LOOP | {"hidden": [4, 3]}, "numbers.csv"),
    Case("language-word-lstm", _SMALL | {"bptt": 8}),
    Case("language-word-elman", _SMALL | {"cell": "elman", "activation": "relu", "tied": False, "bptt": 8}),
    Case("language-char-gru", _SMALL | {"level": "char", "cell": "gru", "layers": 1, "dim": 3, "bptt": 8}),
    Case("seq2seq-word-lstm", _SMALL | {"level": "word"}),
    Case("seq2seq-char-gru", _SMALL | {"level": "char", "cell": "gru", "layers": 2}),
    Case("seq2seq-subword-elman", _SMALL | {"level": "subword", "cell": "elman", "attention": False}),
    Case("responses-retrieve", _SMALL | {"model": "retrieve", "learning_rate": 0.005}),
    Case("responses-generate", _SMALL | {"model": "generate"}),
]

_CHECKPOINTED_NAMES = {
    "embeddings-skipgram",
    "embeddings-subwords",
    "search-default",
    "matching-knrm-tuned",
    "ranking-mlp",
    "clicks-ubm",
    "classification-ngrams",
    "classification-numbers",
    "language-word-lstm",
    "seq2seq-word-lstm",
    "responses-retrieve",
    "responses-generate",
}
CHECKPOINT_CASES = [case for case in MODEL_CASES if case.name in _CHECKPOINTED_NAMES]

PACKAGE_BY_GROUP = {
    "embed": "embeddings",
    "match": "matching",
    "rank": "ranking",
    "classify": "classification",
    "lm": "language",
    "respond": "responses",
}
"""The command groups whose package has another name."""

JSON_COMMANDS = [
    "embed train corpus.txt -o new.model --dim 4 --epochs 1",
    "embed similar embeddings-skipgram.model coffee -k 2",
    "embed analogy embeddings-skipgram.model coffee tea river",
    "embed evaluate embeddings-skipgram.model analogies.txt ratings.tsv",
    "search index documents.jsonl -o new.model --dim 4 --epochs 1",
    "search query search-default.model coffee",
    "search run search-default.model queries.txt -k 1",
    "search rerank matching-dssm.model first.run queries.txt documents.jsonl",
    "search evaluate first.run qrels.txt --by-query",
    "search evaluate first.run second.run qrels.txt",
    "match train answers.csv -o new.model --model dssm --hidden 4 --epochs 1",
    "match predict matching-dssm.model answers.csv",
    "match evaluate matching-dssm.model answers.csv",
    "rank train train.letor -o new.model --model linear --epochs 1",
    "rank predict ranking-linear.model test.letor",
    "rank predict ranking-linear.model test.letor --run new.run",
    "rank evaluate ranking-linear.model test.letor --by-query",
    "clicks train clicks.csv -o new.model --model pbm --epochs 1",
    "clicks evaluate clicks-pbm.model test-clicks.csv",
    "clicks relevance clicks-pbm.model",
    "classify train reviews.csv -o new.model --epochs 1",
    "classify predict classification-numbers.model test-numbers.csv",
    "classify predict classification-numbers.model test-numbers.csv --probabilities",
    "classify explain classification-ngrams.model test-reviews.csv -k 1",
    "classify evaluate classification-ngrams.model reviews.csv",
    "lm train corpus.txt -o new.model --cell elman --hidden 4 --epochs 1",
    "lm score language-word-lstm.model queries.txt",
    "lm score language-word-lstm.model queries.txt --lines",
    "lm sample language-word-lstm.model cold --length 4",
    "lm complete language-word-lstm.model cold -k 2 --length 4",
    "seq2seq train pairs.csv -o new.model --cell elman --hidden 4 --dim 4 --epochs 1",
    "seq2seq predict seq2seq-word-lstm.model queries.txt",
    "seq2seq predict seq2seq-word-lstm.model queries.txt --n-best 2",
    "seq2seq evaluate seq2seq-word-lstm.model pairs.csv",
    "respond train dialogues.jsonl -o new.model --hidden 4 --dim 4 --epochs 1",
    "respond reply responses-retrieve.model coffee",
    "respond evaluate responses-retrieve.model dialogues.jsonl",
    "respond evaluate responses-generate.model dialogues.jsonl",
    "bench --compare bench.json bench.json",
]
