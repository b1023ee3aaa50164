"""Sampling and beam search for any autoregressive model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy from jaxtyping import Bool, Float, Int

from jaxnets.nn.similarity import select_top_k

type Step[State] = Callable[[State, Int[Array, "..."]], tuple[Float[Array, "... vocabulary"], State]]
"""A function `(state, tokens) -> (logits of the next token, next state)`."""

_LENGTH_PENALTY_OFFSET = 5.0  # from Wu et al. (2016), equation 14


class Sample[State](NamedTuple):
    """Sampled tokens, with the logits and the state from which sampling can continue."""

    tokens: Int[Array, " length"]
    logits: Float[Array, " vocabulary"]
    state: State


class Hypotheses(NamedTuple):
    """The sequences of a beam search, padded with the end token, and their scores, in descending order."""

    tokens: Int[Array, "keep length"]
    scores: Float[Array, " keep"]


class _Beams[State](NamedTuple):
    """One search. `states` are those before each beam's last token."""

    token_count: Int[Array, ""]
    max_token_count: Int[Array, ""]
    tokens: Int[Array, "width length"]
    last_tokens: Int[Array, " width"]
    log_probabilities: Float[Array, " width"]
    scores: Float[Array, " width"]
    states: State


class _Slots[State](NamedTuple):
    """The running searches of a batch, the row that each belongs to, and the results of all rows."""

    beams: _Beams[State]
    rows: Int[Array, " slots"]
    next_row: Int[Array, ""]
    results: Hypotheses


def sample_token(
    key: Array, logits: Float[Array, " vocabulary"], temperature: float | Array, top_k: int | None = None
) -> Int[Array, ""]:
    """Sample one token from softmax(logits / temperature), by the Gumbel-max trick.

    Args:
        key: A PRNG key.
        logits: Shape `[vocabulary_size]`.
        temperature: The softmax temperature. At 0, the result is the most probable token.
        top_k: If set, sample among only this many of the most probable tokens.

    Returns:
        The token id.
    """
    if top_k is None or top_k >= len(logits):
        return jnp.argmax(logits + temperature * jax.random.gumbel(key, logits.shape))
    top_logits, top_tokens = select_top_k(logits, top_k)
    return top_tokens[sample_token(key, top_logits, temperature)]


def sample[State](
    step: Step[State],
    logits: Float[Array, " vocabulary"],
    state: State,
    key: Array,
    length: int,
    *,
    temperature: float | Array = 1.0,
    top_k: int | None = None,
) -> Sample[State]:
    """Sample a sequence autoregressively.

    Args:
        step: Maps a state and a token to the logits of the next token and the next state.
        logits: The logits of the first token, of shape `[vocabulary_size]`.
        state: The initial state, any pytree.
        key: A PRNG key.
        length: The number of tokens to sample.
        temperature: See `sample_token`.
        top_k: See `sample_token`.

    Returns:
        The tokens, of shape `[length]`, and the final logits and state.
    """

    def sample_next(carry: tuple[Array, State], step_key: Array) -> tuple[tuple[Array, State], Array]:
        logits, state = carry
        token = sample_token(step_key, logits, temperature, top_k)
        return step(state, token), token

    (logits, state), tokens = lax.scan(sample_next, (logits, state), jax.random.split(key, length))
    return Sample(tokens, logits, state)


@dataclass(frozen=True)
class BeamSearch:
    """The settings of a beam search, which `beam_search` describes."""

    width: int
    length: int
    end: int
    penalty: float | Array
    keep: int

    def _compute_length_penalty(self, token_count: int | Array) -> float | Array:
        return ((_LENGTH_PENALTY_OFFSET + token_count) / (_LENGTH_PENALTY_OFFSET + 1)) ** self.penalty

    def _find_finished(self, beams: _Beams) -> Bool[Array, " width"]:
        return (beams.last_tokens == self.end) | jnp.isneginf(beams.scores)

    def _init_beams[State](self, log_probabilities: Array, state: State, limit: int | Array) -> _Beams[State]:
        """Start a beam with each of the likeliest first tokens, whose length penalty is 1."""
        scores, tokens = select_top_k(log_probabilities, min(self.width, len(log_probabilities)))
        padding = (0, self.width - len(tokens))
        scores = jnp.pad(scores, padding, constant_values=-jnp.inf)
        tokens = jnp.pad(tokens, padding, constant_values=self.end)
        return _Beams(
            token_count=jnp.int32(1),
            max_token_count=jnp.minimum(jnp.int32(limit), self.length),
            tokens=jnp.pad(tokens[:, None], ((0, 0), (0, self.length - 1)), constant_values=self.end),
            last_tokens=tokens,
            log_probabilities=scores,
            scores=scores,
            states=jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (self.width, *jnp.shape(leaf))), state),
        )

    def _extend_beams[State](self, step: Step[State], beams: _Beams[State]) -> _Beams[State]:
        next_log_probabilities, states = step(beams.states, beams.last_tokens)
        candidate_count = min(self.width, next_log_probabilities.shape[-1])  # one beam contributes no more successors
        increments, candidate_tokens = select_top_k(next_log_probabilities, candidate_count)
        # A finished beam has exactly one successor, with an unchanged score.
        is_finished = self._find_finished(beams)[:, None]
        finished_increments = jnp.where(jnp.arange(candidate_count) == 0, 0, -jnp.inf)[None, :]
        totals = beams.log_probabilities[:, None] + jnp.where(is_finished, finished_increments, increments)
        candidate_scores = jnp.where(
            is_finished,
            beams.scores[:, None] + finished_increments,
            totals / self._compute_length_penalty(beams.token_count + 1),
        )
        scores, selected = select_top_k(candidate_scores.ravel(), self.width)
        parents = selected // candidate_count
        tokens = jnp.where(is_finished, self.end, candidate_tokens).ravel()[selected]
        is_next_position = jnp.arange(self.length)[None, :] == beams.token_count
        return beams._replace(
            token_count=beams.token_count + 1,
            tokens=jnp.where(is_next_position, tokens[:, None], beams.tokens[parents]),
            last_tokens=tokens,
            log_probabilities=totals.ravel()[selected],
            scores=scores,
            states=jax.tree.map(lambda leaf: leaf[parents], states),
        )

    def _should_continue(self, beams: _Beams) -> Bool[Array, ""]:
        is_finished = self._find_finished(beams)
        best_case_scores = beams.log_probabilities / self._compute_length_penalty(beams.max_token_count)
        score_upper_bound = jnp.where(is_finished, -jnp.inf, best_case_scores).max()
        can_improve = score_upper_bound > beams.scores[self.keep - 1]
        has_unfinished_result = ~is_finished[: self.keep].all()
        return (beams.token_count < beams.max_token_count) & (has_unfinished_result | can_improve)

    def _get_hypotheses(self, beams: _Beams) -> Hypotheses:
        return Hypotheses(beams.tokens[..., : self.keep, :], beams.scores[..., : self.keep])

    def search[State](
        self, step: Step[State], log_probabilities: Array, state: State, limit: int | Array
    ) -> Hypotheses:
        """Run one search; see `beam_search`."""
        beams = self._init_beams(log_probabilities, state, limit)
        return self._get_hypotheses(lax.while_loop(self._should_continue, partial(self._extend_beams, step), beams))

    def search_batch[Context, State](
        self,
        step: Callable[[Context, State, Array], tuple[Array, State]],
        contexts: Context,
        log_probabilities: Float[Array, "rows vocabulary"],
        states: State,
        limits: Int[Array, " rows"],
        *,
        slot_count: int,
    ) -> Hypotheses:
        """Run a search for each row, by continuous batching: a search that ends yields its slot to the next row.

        The results are those of `jax.vmap(search)`, which runs every row for as many steps as the longest.

        Args:
            step: As in `beam_search`, with a row's context as the first argument.
            contexts: What stays constant during each search, such as an encoded source.
            log_probabilities: Those of each row's first token.
            states: Each row's initial state.
            limits: Each row's maximum number of tokens.
            slot_count: The number of searches that run at once.

        Returns:
            Tokens, of shape `[row_count, keep, length]`, and scores, of shape `[row_count, keep]`.
        """
        row_count = len(limits)
        initial_beams = jax.vmap(self._init_beams)(log_probabilities, states, limits)

        def take_rows[Tree](tree: Tree, rows: Array) -> Tree:
            return jax.tree.map(lambda leaf: jnp.take(leaf, rows, axis=0, mode="clip"), tree)

        def extend_row(context: Context, beams: _Beams[State]) -> _Beams[State]:
            return self._extend_beams(partial(step, context), beams)

        def select_beams(is_first: Array, first: _Beams[State], second: _Beams[State]) -> _Beams[State]:
            return jax.tree.map(partial(jnp.where, is_first), first, second)

        def advance_slots(slots: _Slots[State]) -> _Slots[State]:
            beams = jax.vmap(extend_row)(take_rows(contexts, slots.rows), slots.beams)
            # A search may have ended with its first token, and then has its result already.
            was_running = jax.vmap(self._should_continue)(slots.beams)
            result_rows = jnp.where(was_running, slots.rows, row_count)
            results = jax.tree.map(
                lambda all_values, values: all_values.at[result_rows].set(values, mode="drop"),
                slots.results,
                self._get_hypotheses(beams),
            )
            is_running = was_running & jax.vmap(self._should_continue)(beams)
            free_slot_counts = jnp.cumsum(~is_running)
            rows = jnp.where(is_running, slots.rows, slots.next_row + free_slot_counts - 1)
            beams = jax.vmap(select_beams)(is_running, beams, take_rows(initial_beams, rows))
            return _Slots(beams, rows, slots.next_row + free_slot_counts[-1], results)

        rows = jnp.arange(min(slot_count, row_count))
        slots = _Slots(take_rows(initial_beams, rows), rows, jnp.int32(len(rows)), self._get_hypotheses(initial_beams))
        return lax.while_loop(lambda slots: slots.rows.min() < row_count, advance_slots, slots).results


def beam_search[State](
    step: Step[State],
    log_probabilities: Float[Array, " vocabulary"],
    state: State,
    *,
    width: int,
    length: int,
    end: int,
    penalty: float | Array = 0.0,
    keep: int | None = None,
    limit: int | Array | None = None,
) -> Hypotheses:
    """Search for the sequences with the highest scores. Use `jax.vmap` for a batch.

    The score of a sequence of n tokens, including the end token, is log p / ((5 + n) / 6)^penalty. The search stops as
    soon as the best `keep` sequences cannot change.

    Args:
        step: Maps the states and tokens of `width` beams to the log-probabilities of their next tokens and their next
            states. A log-probability of −∞ excludes a token.
        log_probabilities: Those of the first token, of shape `[vocabulary_size]`.
        state: The initial state, any pytree, without a beam axis.
        width: The beam width.
        length: The static length of the returned sequences.
        end: The id of the end-of-sequence token.
        penalty: The exponent of the length penalty.
        keep: The number of sequences to return. Defaults to `width`.
        limit: The maximum number of tokens. Unlike `length`, it may be traced and so differ within a batch.

    Returns:
        Tokens, of shape `[keep, length]`, and scores, of shape `[keep]`. An unused beam has a score of −∞.

    References:
        Wu et al., "Google's Neural Machine Translation System", 2016.
    """
    settings = BeamSearch(width, length, end, penalty, width if keep is None else keep)
    return settings.search(step, log_probabilities, state, length if limit is None else limit)
