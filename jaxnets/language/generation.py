"""Continuing a prompt, by sampling or by beam search."""

import io
import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.data.ragged import EOS_ID
from jaxnets.data.vocabulary import CHARACTERS, UNKNOWN_ID
from jaxnets.errors import InputError
from jaxnets.language import network
from jaxnets.language.options import SampleOptions
from jaxnets.nn import decoding, rnn
from jaxnets.nn.layers import make_key
from jaxnets.training.batches import round_up_to_power_of_two

_TOKENS_PER_CALL = 64
_MIN_PROMPT_WIDTH = 256  # nearly all prompts share one compiled shape


class PromptState(NamedTuple):
    """The network after a prompt.

    Attributes:
        log_probabilities: Of the next token.
        states: The recurrent states.
        line_log_probability: Of the prompt's last line so far.
    """

    log_probabilities: Array
    states: rnn.States
    line_log_probability: Array


def split_prompt(prompt: str) -> list[str]:
    """Split a prompt into lines, of which the last is unfinished."""
    if not isinstance(prompt, str):
        raise InputError(f"expected a string, not {type(prompt).__name__}")
    return io.StringIO(prompt, newline=None).read().split("\n")


def append_text(prompt: str, continuation: str, tokenizer: str) -> str:
    """Join a prompt and its continuation, with a space between two words."""
    needs_space = tokenizer != CHARACTERS and prompt[-1:].strip() and continuation[:1].strip()
    return f"{prompt} {continuation}" if needs_space else prompt + continuation


def _decode_step(
    params: network.Params, config: network.Config, states: rnn.States, ids: Array
) -> tuple[Array, rnn.States]:
    """Return the next token's log-probabilities, with `<unk>` ruled out, and the next states."""
    if not jnp.ndim(ids):  # XLA's CPU backend multiplies a matrix by one row up to ten times slower than by two
        two_states, two_ids = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), (states, ids))
        return jax.tree.map(lambda leaf: leaf[0], _decode_step(params, config, two_states, two_ids))
    logits, states = network.advance(params, states, ids, config=config)
    return jax.nn.log_softmax(logits).at[..., UNKNOWN_ID].set(-jnp.inf), states


@partial(jax.jit, static_argnames="config")
def _read_padded_prompt(params: network.Params, config: network.Config, ids: Array, length: int) -> PromptState:
    def read_token(index: Array, state: PromptState) -> PromptState:
        token_id = ids[index]
        line_log_probability = state.line_log_probability + state.log_probabilities[token_id]
        log_probabilities, states = _decode_step(params, config, state.states, token_id)
        return PromptState(log_probabilities, states, jnp.where(token_id == EOS_ID, 0, line_log_probability))

    initial_state = PromptState(jnp.zeros(config.vocabulary_size), network.init_states(params, config), jnp.zeros(()))
    return jax.lax.fori_loop(0, length, read_token, initial_state)


def read_prompt(params: network.Params, config: network.Config, ids: np.ndarray) -> PromptState:
    """Run the network over `ids`, which start with `EOS_ID`."""
    padding = round_up_to_power_of_two(len(ids), _MIN_PROMPT_WIDTH) - len(ids)
    return _read_padded_prompt(params, config, np.pad(ids, (0, padding)), len(ids))


@partial(jax.jit, static_argnames=("config", "top_k"))
def _sample_block(
    params: network.Params,
    config: network.Config,
    logits: Array,
    states: rnn.States,
    seed: Array,
    block_index: int,
    temperature: float,
    top_k: int | None,
) -> decoding.Sample:
    key = jax.random.fold_in(make_key(seed), block_index)
    step = partial(_decode_step, params, config)
    return decoding.sample(step, logits, states, key, _TOKENS_PER_CALL, temperature=temperature, top_k=top_k)


def sample_tokens(
    params: network.Params, config: network.Config, prompt: PromptState, options: SampleOptions
) -> list[int]:
    """Sample `options.length` token ids. They come in blocks, so that one compiled program serves any length."""
    seed = np.random.default_rng().integers(2**32) if options.seed is None else options.seed
    logits = prompt.log_probabilities
    states = prompt.states
    blocks = []
    for block_index in range(math.ceil(options.length / _TOKENS_PER_CALL)):
        tokens, logits, states = _sample_block(
            params, config, logits, states, np.uint32(seed), block_index, options.temperature, options.top_k
        )
        blocks.append(tokens)
    return np.concatenate(blocks)[: options.length].tolist()


@partial(jax.jit, static_argnames=("config", "width", "length"))
def search_line_endings(
    params: network.Params,
    config: network.Config,
    log_probabilities: Array,
    states: rnn.States,
    width: int,
    length: int,
) -> decoding.Hypotheses:
    """Return the likeliest token sequences that end the line, with their log-probabilities."""
    step = partial(_decode_step, params, config)
    return decoding.beam_search(step, log_probabilities, states, width=width, length=length, end=EOS_ID)
