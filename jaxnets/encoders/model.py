"""Pretrained models, with their tokenizer and the verbs `embed` and `score`."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
lazy from scipy.sparse import csr_array

from jaxnets.encoders.checkpoint import compute_fingerprint
from jaxnets.encoders.inference import run_packed
from jaxnets.encoders.networks import bi_encoder, cross_encoder, static
from jaxnets.encoders.options import EmbedOptions, InferenceOptions
from jaxnets.encoders.packing import gather_tokens
from jaxnets.encoders.tokenization import Preprocessor, TextOrPair, TokenizedTexts, check_texts
from jaxnets.errors import InputError, warn_input
from jaxnets.nn import ComputeDtype, Network
from jaxnets.nn.transformer import Tokens
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.similarity import l2_normalize
from jaxnets.training.architectures import Registry
from jaxnets.training.model import TrainedModel
from jaxnets.training.trees import PyTree
lazy from jaxnets.encoders.exporting import build_tensors, export_model


@partial(jax.jit, static_argnames=("architecture", "config", "compute_dtype"))
def _apply_network(
    params: PyTree, tokens: Tokens, *, architecture: Network, config: object, compute_dtype: ComputeDtype
) -> jax.Array:
    return architecture.apply(params, tokens, config=config, compute_dtype=compute_dtype)


def _split_pairs(pairs: Iterable[Sequence[str]]) -> tuple[list[str], list[str]]:
    pairs = list(pairs)
    if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
        raise InputError("`pairs` must be a list of (query, document) pairs")
    return check_texts(query for query, _ in pairs), check_texts(document for _, document in pairs)


def _split_windows(text: str, overflow_ratio: float) -> list[str]:
    """Cover a text that is `overflow_ratio` times the length limit with windows that overlap by half."""
    if overflow_ratio <= 1:
        return [text]
    stride = max(1, int(len(text) / overflow_ratio / 2))
    return [text[start : start + 2 * stride] for start in range(0, max(1, len(text) - stride), stride)]


class PretrainedModel(TrainedModel):
    """What bi-encoders and cross-encoders share.

    Attributes:
        name: The name on the Hugging Face Hub, or the absolute path, that `load` takes.
        revision: The commit on the Hub, or None for a local model.
        preprocessor: The tokenizer, the prompts and the length limit.
        files: The text of the checkpoint's other JSON files by relative path, for `export`.
    """

    name: str
    revision: str | None = None
    preprocessor: Preprocessor
    files: dict[str, str]

    @property
    def max_length(self) -> int | None:
        """The maximum number of tokens in a sequence, or None if there is no limit."""
        return self.preprocessor.max_length

    @cached_property
    def fingerprint(self) -> str:
        """A hexadecimal digest of the weights, the tokenizer and the settings that determine the outputs."""
        return compute_fingerprint(build_tensors(self).values(), vars(self.config), self.preprocessor)

    @cached_property
    def _device_params(self) -> PyTree:
        return jax.device_put(self.params)

    def count_tokens(self, texts: Iterable[str], prompt: str | None = None) -> np.ndarray:
        """Return each text's length before truncation, including the prompt and special tokens."""
        return self.preprocessor.tokenize(self.preprocessor.add_prompt(texts, prompt), truncate=False).ids.lengths

    def score(self, pairs: Iterable[Sequence[str]], **options: object) -> np.ndarray:
        """Compute the relevance of each `(query, document)` pair."""
        raise NotImplementedError

    def score_best_passages(self, pairs: Iterable[Sequence[str]]) -> np.ndarray:
        """Score each `(query, document)` by the best of the half-overlapping windows that fit the model (MaxP)."""
        queries, documents = _split_pairs(pairs)
        overflow_ratios = np.zeros(len(queries))
        if self.max_length is not None:
            free_lengths = np.maximum(self.max_length - self._count_shared_tokens(queries), self.max_length // 2)
            overflow_ratios = self.count_tokens(documents, "document") / free_lengths
        windows = [_split_windows(*arguments) for arguments in zip(documents, overflow_ratios.tolist(), strict=True)]
        rows = np.repeat(np.arange(len(queries)), list(map(len, windows)))
        window_pairs = [(queries[row], window) for row, window in zip(rows, chain.from_iterable(windows), strict=True)]
        scores = np.full(len(queries), -np.inf, np.float32)
        np.maximum.at(scores, rows, self.score(window_pairs, warn_truncated=False))
        return scores

    def _count_shared_tokens(self, queries: Sequence[str]) -> np.ndarray:
        """Return how many tokens of a document's sequence each query takes."""
        return np.zeros(len(queries), np.int64)

    def export(self, directory: StrPath) -> None:
        """Write a new or empty `directory` that sentence-transformers and `jaxnets.encoders.load` both open."""
        export_model(self, directory)

    def _pad_tokens(self, texts: Sequence[TextOrPair]) -> Tokens:
        tokenized = self.preprocessor.tokenize(texts)
        width = int(tokenized.ids.lengths.max(initial=1))
        return gather_tokens(tokenized, np.arange(len(texts))[:, None], width)._replace(lengths=None)

    def _run(self, texts: Sequence[TextOrPair], output_shape: tuple[int, ...], options: InferenceOptions) -> np.ndarray:
        """Return the network's output for each text or pair. Duplicates are computed once."""
        index_by_text: dict[TextOrPair, int] = {}
        indices = np.array([index_by_text.setdefault(text, len(index_by_text)) for text in texts], np.int64)
        tokenized = self.preprocessor.tokenize(list(index_by_text))
        truncated_count = tokenized.is_truncated[indices].sum()
        if truncated_count > 0 and options.warn_truncated:
            warn_input(
                f"{truncated_count:,} of {len(texts):,} texts were truncated to the model's limit of "
                f"{self.max_length} tokens"
            )
        return self._run_tokenized(tokenized, output_shape, options)[indices]

    def _run_tokenized(
        self, texts: TokenizedTexts, output_shape: tuple[int, ...], options: InferenceOptions
    ) -> np.ndarray:
        apply = partial(
            _apply_network,
            self._device_params,
            architecture=self.architecture,
            config=self.config,
            compute_dtype=jnp.bfloat16 if options.precision == "bfloat16" else None,
        )
        return run_packed(
            apply,
            texts,
            options,
            output_shape=output_shape,
            hidden=self.config.hidden,
            get_fingerprint=lambda: self.fingerprint,
        )


class BiEncoder(PretrainedModel):
    """A model that embeds each text on its own: a transformer with pooling, or static token embeddings."""

    KIND: ClassVar[str] = "bi-encoder"
    architectures: ClassVar[Registry] = {"transformer": bi_encoder, "static": static}

    @property
    def dim(self) -> int:
        """The size of an embedding."""
        return self.config.hidden

    def encode(self, data: Iterable[str], prompt: str | None = None) -> Tokens:
        """Tokenize texts into one padded batch, for which `apply` returns what `embed` does."""
        return self._pad_tokens(self.preprocessor.add_prompt(data, prompt))

    @accept_options(EmbedOptions)
    def embed(self, texts: Iterable[str], options: EmbedOptions) -> np.ndarray:
        """Compute the embedding of each text.

        Args:
            texts: Any number of strings. One that exceeds `max_length` is truncated, and counted in a warning.

        Returns:
            A float32 array of shape `[text_count, dim]`.
        """
        model = self
        if options.normalize is False and self.config.normalize:
            model = self.replace(config=dataclasses.replace(self.config, normalize=False))
        embeddings = model._run(self.preprocessor.add_prompt(texts, options.prompt), (self.dim,), options)
        return l2_normalize(embeddings) if options.normalize else embeddings

    @accept_options(InferenceOptions)
    def score(self, pairs: Iterable[Sequence[str]], options: InferenceOptions) -> np.ndarray:
        """Compute the cosine similarity of each `(query, document)` pair, with the model's prompts."""
        queries, documents = _split_pairs(pairs)
        texts = self.preprocessor.add_prompt(queries, "query") + self.preprocessor.add_prompt(documents, "document")
        query_embeddings, document_embeddings = np.split(l2_normalize(self._run(texts, (self.dim,), options)), 2)
        return np.vecdot(query_embeddings, document_embeddings)

    def _run_tokenized(
        self, texts: TokenizedTexts, output_shape: tuple[int, ...], options: InferenceOptions
    ) -> np.ndarray:
        if self.architecture is not static:
            return super()._run_tokenized(texts, output_shape, options)
        # One sparse product handles texts of any length, and takes less time than compiling would.
        ids = texts.ids
        weights = (1 / ids.lengths[ids.row_indices]).astype(np.float32)
        averaging = csr_array((weights, ids.values, ids.offsets), shape=(len(ids), self.config.vocabulary_size))
        embeddings = averaging @ np.asarray(self.params.token_embeddings)
        return l2_normalize(embeddings) if self.config.normalize else embeddings


class CrossEncoder(PretrainedModel):
    """A transformer that scores a query and a document together, for reranking."""

    KIND: ClassVar[str] = "cross-encoder"
    architectures: ClassVar[Registry] = {"transformer": cross_encoder}

    def encode(self, data: Iterable[Sequence[str]]) -> Tokens:
        """Tokenize `(query, document)` pairs into one padded batch, for which `apply` returns what `score` does."""
        return self._pad_tokens(self.prepare_pairs(data))

    @accept_options(InferenceOptions)
    def score(self, pairs: Iterable[Sequence[str]], options: InferenceOptions) -> np.ndarray:
        """Compute the relevance of each pair.

        Args:
            pairs: Any number of `(query, document)` pairs. One that exceeds `max_length` loses tokens from its longer
                text, and is counted in a warning.

        Returns:
            A float32 array of shape `[pair_count]`: logits or their sigmoids, as the checkpoint specifies.
        """
        return self._run(self.prepare_pairs(pairs), (), options)

    def _count_shared_tokens(self, queries: Sequence[str]) -> np.ndarray:
        return self.count_tokens(queries)

    def prepare_pairs(self, pairs: Iterable[Sequence[str]]) -> list[tuple[str, str]]:
        """Validate `pairs`, and prepend any default prompt to the queries."""
        queries, documents = _split_pairs(pairs)
        return list(zip(self.preprocessor.add_prompt(queries, None), documents, strict=True))
