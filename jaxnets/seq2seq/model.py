"""A trained encoder-decoder."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from jaxnets.data.ragged import RaggedArray
from jaxnets.data.units import Units
from jaxnets.errors import InputError
from jaxnets.metrics.generation import GenerationReport, evaluate_generation
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.seq2seq import network
from jaxnets.seq2seq.dataset import Columns, PairIds, Pairs, read_pairs, read_source_texts, terminate_rows
from jaxnets.seq2seq.extended_vocabulary import extend_ids, extend_units, restore_unknown_tokens
from jaxnets.seq2seq.inference import (
    LengthLimit,
    compute_attention,
    compute_log_likelihoods,
    make_inputs,
    search_outputs,
    strip_eos,
)
from jaxnets.seq2seq.options import BestOptions, PairOptions, SearchOptions, TableSource
from jaxnets.seq2seq.spelling import CorrectionSearch, Speller
from jaxnets.training.model import TrainedModel
lazy from jaxnets.figures import plot_matrix


class Output(NamedTuple):
    """An output and its score: the log-probability over the length penalty or, with a speller, the joint score."""

    text: str
    score: float


class Alignment(NamedTuple):
    """The tokens of a source and its output, and the attention weights, of shape `[len(output), len(source)]`."""

    source: list[str]
    output: list[str]
    weights: np.ndarray


class Candidate(NamedTuple):
    """A correction, with the network's log-likelihood and the speller's score."""

    text: str
    network_score: float
    speller_score: float


def rank_candidates(candidates: Sequence[Candidate], network_weight: float) -> list[Output]:
    """Order candidates by the weighted mean of their two scores."""
    outputs = [
        Output(text, network_weight * network_score + (1 - network_weight) * speller_score)
        for text, network_score, speller_score in candidates
    ]
    return sorted(outputs, key=lambda output: output.score, reverse=True)


def encode_texts(units: Units, texts: Sequence[str], pairs: Pairs, *, copy: bool) -> RaggedArray:
    """Return the ids of one side of `pairs`, with `EOS_ID`. With `copy`, unknown source tokens get extended ids."""
    ids = units.encode(texts)
    return terminate_rows(extend_ids(units, ids, texts, pairs.sources) if copy else ids, pairs.locations.describe)


class Seq2Seq(TrainedModel):
    """An encoder-decoder. `apply(params, encode(pairs))` gives the log-probabilities at each target position.

    Attributes:
        source_units: The source vocabulary.
        target_units: The target vocabulary. With `config.copy`, it equals the source vocabulary.
        length_limit: Stops an output that does not end.
        columns: The headers that training read.
        is_corrector: Whether the training targets were small edits of their sources. Every output then has its
            source's unknown tokens.
        speller: A noisy channel model that proposes and rescores corrections, if it won on validation data.
    """

    KIND = "sequence-to-sequence model"
    architectures = {"recurrent": network}  # noqa: RUF012 (a ClassVar of the base class)

    source_units: Units
    target_units: Units
    length_limit: LengthLimit
    columns: Columns = Columns()
    is_corrector: bool = False
    speller: Speller | None = None

    def __repr__(self) -> str:
        return f"Seq2Seq({len(self.source_units):,} to {len(self.target_units):,} tokens, {self.config.cell})"

    def _get_columns(self, options: PairOptions) -> Columns:
        return Columns(options.source or self.columns.source, options.target or self.columns.target)

    def _encode_sources(self, pairs: Pairs) -> RaggedArray:
        return encode_texts(self.source_units, pairs.sources, pairs, copy=self.config.copy)

    def _get_output_units(self, source: str) -> Units:
        return extend_units(self.target_units, source) if self.config.copy else self.target_units

    def _encode_outputs(self, outputs: Sequence[str], sources: Sequence[str]) -> RaggedArray:
        """Return the ids of generated texts, which may be longer than the limit on inputs."""
        ids = self.target_units.encode(outputs)
        return (extend_ids(self.target_units, ids, outputs, sources) if self.config.copy else ids).append_eos()

    def _search_network(self, pairs: Pairs, count: int, options: SearchOptions) -> list[list[Output]]:
        source_ids = self._encode_sources(pairs)
        results = search_outputs(self.params, self.config, self.length_limit, source_ids, count, options)
        outputs = []
        for row, hypotheses in enumerate(results):
            units = self._get_output_units(pairs.sources[row])
            score_by_text: dict[str, float] = {}  # subwords can spell a text in several ways
            for ids, score in hypotheses:
                if self.is_corrector:
                    ids = restore_unknown_tokens(strip_eos(source_ids[row].tolist()), ids, len(self.target_units))
                score_by_text.setdefault(units.decode(ids), score)
            outputs.append([Output(text, score) for text, score in score_by_text.items()])
        return outputs

    def propose_candidates(
        self, pairs: Pairs, speller: Speller, count: int, options: SearchOptions
    ) -> list[list[Candidate]]:
        """Score each source's candidates under both models: itself, and the `count` best of each model's search.

        The network's own best candidate is first.
        """
        search = CorrectionSearch(speller)
        texts_by_row = [
            list(dict.fromkeys([*(text for text, _ in outputs), *search.find_corrections(source, count), source]))
            for source, outputs in zip(pairs.sources, self._search_network(pairs, count, options), strict=True)
        ]
        rows = np.repeat(np.arange(len(pairs)), list(map(len, texts_by_row)))
        sources = [pairs.sources[row] for row in rows.tolist()]
        texts = [text for row_texts in texts_by_row for text in row_texts]
        ids = PairIds(self._encode_sources(pairs).take(rows), self._encode_outputs(texts, sources))
        network_scores = iter(compute_log_likelihoods(self.params, self.config, ids).tolist())
        return [
            [Candidate(text, next(network_scores), search.score(source, text)) for text in row_texts]
            for source, row_texts in zip(pairs.sources, texts_by_row, strict=True)
        ]

    def _search(self, pairs: Pairs, count: int, options: SearchOptions) -> list[list[Output]]:
        if self.speller is None or not len(pairs):
            return self._search_network(pairs, count, options)
        candidates_by_row = self.propose_candidates(pairs, self.speller, max(count, options.beam), options)
        return [rank_candidates(candidates, self.speller.network_weight)[:count] for candidates in candidates_by_row]

    def _predict_texts(self, pairs: Pairs, options: SearchOptions) -> list[str]:
        return [outputs[0].text for outputs in self._search(pairs, 1, options)]

    @accept_options(PairOptions)
    def encode(self, data: TableSource, options: PairOptions) -> network.Inputs:
        """Return the padded inputs of teacher forcing, for a table or for `(source, target)` tuples."""
        pairs = read_pairs(data, self._get_columns(options), options)
        targets = encode_texts(self.target_units, pairs.targets, pairs, copy=self.config.copy)
        return make_inputs(PairIds(self._encode_sources(pairs), targets))

    @accept_options(BestOptions, positional=("n",))
    def best(self, data: TableSource, options: BestOptions) -> list[list[Output]]:
        """Return up to `n` outputs for each source, with their scores, best first.

        Args:
            data: Texts, a file with a source on each line, or a table.
        """
        return self._search(read_source_texts(data, self._get_columns(options), options), options.n, options)

    @accept_options(SearchOptions)
    def predict(self, data: TableSource, options: SearchOptions) -> list[str]:
        """Return the best output for each source.

        Args:
            data: Texts, a file with a source on each line, or a table.
        """
        return self._predict_texts(read_source_texts(data, self._get_columns(options), options), options)

    @accept_options(SearchOptions)
    def evaluate(self, data: TableSource, options: SearchOptions) -> GenerationReport:
        """Score the outputs. Rows with the same source count once, and any of their targets is correct.

        Args:
            data: A table, or `(source, target)` tuples.
        """
        pairs = read_pairs(data, self._get_columns(options), options)
        rows_by_source = pairs.group_rows()
        first_rows = np.array([rows[0] for rows in rows_by_source])
        references = [[pairs.targets[row] for row in rows] for rows in rows_by_source]
        return evaluate_generation(self._predict_texts(pairs.take(first_rows), options), references)

    def align(self, text: str) -> Alignment:
        """Return the attention over `text` for each token of its best output. Both sides end with a newline."""
        if not self.config.attention:
            raise InputError("this model was trained without attention")
        options = SearchOptions()
        pairs = read_source_texts([text], self.columns, options)
        source_ids = self._encode_sources(pairs).values
        output_ids = self._encode_outputs(self._predict_texts(pairs, options), pairs.sources).values
        output_units = self._get_output_units(pairs.sources[0])
        source_units = output_units if self.config.copy else self.source_units
        return Alignment(
            source=[source_units.tokens[token_id] for token_id in source_ids],
            output=[output_units.tokens[token_id] for token_id in output_ids],
            weights=np.asarray(compute_attention(self.params, source_ids, output_ids, config=self.config)),
        )

    def plot(self, text: str, path: StrPath | None = None) -> Figure:
        """Draw `align(text)`, save the image if there is a `path`, and return the matplotlib figure."""
        alignment = self.align(text)
        return plot_matrix(alignment.weights, alignment.output, alignment.source, path, self.file_mode)


def load(path: StrPath) -> Seq2Seq:
    """Open a stored encoder-decoder."""
    return Seq2Seq.load(path)
