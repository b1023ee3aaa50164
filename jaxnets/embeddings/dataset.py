"""The words that a run trains, and their rows in the model that it may continue from."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from jaxnets.data.corpus import Corpus
from jaxnets.data.tokenizer import Tokenizer, normalize_text
from jaxnets.embeddings.model import WordVectors
from jaxnets.embeddings.subwords import fit_subwords
from jaxnets.outputs import DEFAULT_MODE
from jaxnets.similarity import slice_row_blocks


def index_base_words(base: WordVectors | None, tokenizer: Tokenizer) -> dict[str, int]:
    """Return the row of `base` for each token. A folded token that it lacks (paris) gets its first spelling (Paris)."""
    if base is None:
        return {}
    row_by_token = {word: row for row, word in enumerate(base)}
    if tokenizer is Tokenizer.WORDS:
        for row, word in enumerate(base):
            row_by_token.setdefault(normalize_text(word), row)
    return row_by_token


class Dataset:
    """A corpus and any base model. Only the corpus's words are trained, and new ones follow the base's words.

    Attributes:
        corpus: The text.
        tokenizer: The one that the model stores.
        base: The model to continue from, if any.
        new_word_count: How many of the corpus's words the base lacks.
    """

    def __init__(
        self, corpus: Corpus, tokenizer: Tokenizer, base: WordVectors | None, base_rows: Mapping[str, int]
    ) -> None:
        self.corpus = corpus
        self.tokenizer = tokenizer
        self.base = base
        self._base_count = len(base or ())
        self._model_rows = np.array([base_rows.get(word, -1) for word in corpus.words])
        new_ids = np.flatnonzero(self._model_rows < 0)
        self._model_rows[new_ids] = self._base_count + np.arange(len(new_ids))
        self._words = [*(base or ()), *(corpus.words[word_id] for word_id in new_ids.tolist())]
        self.new_word_count = len(new_ids)

    def compute_base_digest(self) -> str | None:
        """Return a hash of the model's words and the base's vectors. Checkpoints depend on it."""
        if self.base is None:
            return None
        digest = hashlib.sha256(json.dumps(self._words).encode())
        digest.update(np.ascontiguousarray(self.base.vectors).data)
        return digest.hexdigest()

    def _copy_base_rows(self, base_table: np.ndarray, table: np.ndarray) -> None:
        is_known = self._model_rows < self._base_count
        table[is_known] = base_table[self._model_rows[is_known]]

    def init_inputs(self, dim: int, seed: int) -> np.ndarray:
        """Return the base's vectors, and for other words those of `objectives.init`, from a faster generator."""
        rng = np.random.default_rng(seed)
        inputs = np.empty((len(self.corpus.words), dim), np.float32)
        for rows in slice_row_blocks(*inputs.shape):
            inputs[rows] = (rng.random(inputs[rows].shape, np.float32) - 0.5) * (2 / dim)
        if self.base is not None:
            self._copy_base_rows(self.base.vectors, inputs)
        return inputs

    def init_outputs(self, dim: int) -> np.ndarray:
        """Return the base's output vectors, and zeros for other words."""
        outputs = np.zeros((len(self.corpus.words), dim), np.float32)
        if self.base is not None and self.base.output_vectors is not None:
            self._copy_base_rows(self.base.output_vectors, outputs)
        return outputs

    def _merge_rows(self, trained: np.ndarray, base_table: np.ndarray | None) -> np.ndarray:
        merged = np.zeros((len(self._words), *trained.shape[1:]), trained.dtype)
        if base_table is not None:
            merged[: self._base_count] = base_table
        merged[self._model_rows] = trained
        return merged

    def build_model(
        self, inputs: np.ndarray, outputs: np.ndarray, config: Mapping[str, Any], history: Mapping[str, list[float]]
    ) -> WordVectors:
        """Return the model of the trained tables, which it may share."""
        base = self.base
        counts = self.corpus.counts
        if base is not None:
            inputs = self._merge_rows(inputs, base.vectors)
            outputs = self._merge_rows(outputs, base.output_vectors)
            counts = self._merge_rows(counts, None)
            if base.counts is not None:
                counts[: self._base_count] += base.counts
        subwords = None
        if config["subwords"]:
            # A base with subwords has already shrunk its words toward their n-grams.
            frozen_count = self._base_count if base and base.subwords else 0
            inputs, subwords = fit_subwords(self._words, inputs, counts, frozen_count)
        return WordVectors(
            words=np.array(self._words, object),
            vectors=inputs,
            counts=counts,
            output_vectors=outputs,
            tokenizer=self.tokenizer,
            config=config,
            history=history,
            summary=asdict(self.corpus.summary),
            subwords=subwords,
            file_mode=DEFAULT_MODE if base is None else base.file_mode,
        )
