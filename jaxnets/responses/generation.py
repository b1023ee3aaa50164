"""A trained generator: the hierarchical encoder-decoder, with samples reranked by mutual information.

References:
    Li et al., "A Diversity-Promoting Objective Function for Neural Conversation Models", 2016.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.data.ragged import EOS_ID, PADDING_ID, RaggedArray
from jaxnets.data.units import Units
from jaxnets.metrics.generation import compute_distinct_n, compute_perplexity
from jaxnets.metrics.result import Result
from jaxnets.nn import decoding
from jaxnets.nn.layers import make_key
from jaxnets.options import accept_options
from jaxnets.responses.dataset import Conversation, Dialogues, read_conversations, read_dialogues
from jaxnets.responses.options import DialogueOptions, GenerateOptions, GeneratorEvaluationOptions
from jaxnets.seq2seq import network
from jaxnets.seq2seq.dataset import PairIds
from jaxnets.seq2seq.inference import compute_log_likelihoods, make_inputs, pad_sources, strip_eos
from jaxnets.seq2seq.options import TableSource
from jaxnets.training.inference import map_buckets
from jaxnets.training.model import TrainedModel

_SAMPLE_COUNT = 12
_TOP_K = 20
_CONVERSATIONS_PER_BATCH = 8
_DEGENERATE_PENALTY = 1000.0  # ranks an empty or unfinished sample below all others
_DIVERSITY_SAMPLE_SIZE = 300


@dataclass(frozen=True)
class GenerationScores(Result):
    """The fit and the diversity of a generator.

    Attributes:
        perplexity: Of the true replies, per subword, counting each reply's end.
        distinct_1: The fraction of the words in generated replies that are distinct.
        distinct_2: The same for bigrams.
        replies: The number of true replies.
    """

    perplexity: float
    distinct_1: float
    distinct_2: float
    replies: int


def make_pairs(
    dialogues: Dialogues, ids: RaggedArray, reply_indices: np.ndarray, turn_count: int | np.ndarray
) -> PairIds:
    """Pair each of some replies with the `turn_count` turns before it. `ids` has a row for every turn."""
    return PairIds(dialogues.select_windows(ids, reply_indices - 1, turn_count), ids.take(reply_indices))


@partial(jax.jit, static_argnames=("config", "length"))
def _sample_replies(
    params: network.Params,
    sources: Array,
    *,
    config: network.Config,
    length: int,
    seed: Array,
    temperature: float,
    variety: float,
) -> decoding.Hypotheses:
    """Sample replies, and score each by (log p(reply | source) − variety · log p(reply)) / its length."""

    def sample_for_source(memory: network.Memory) -> Array:
        # A key derived from the source makes a reply independent of the rest of its batch.
        checksum = jnp.sum((memory.ids - PADDING_ID) * jnp.arange(1, len(memory.ids) + 1))
        keys = jax.random.split(jax.random.fold_in(make_key(seed), checksum), _SAMPLE_COUNT)
        start = network.start_decoding(params, memory, config=config)
        sample = partial(decoding.sample, *start, length=length, temperature=temperature, top_k=_TOP_K)
        return jax.vmap(lambda key: sample(key).tokens)(keys)

    empty_sources = jnp.full_like(sources, PADDING_ID).at[:, 0].set(EOS_ID)
    memories = network.encode(params, jnp.stack([sources, empty_sources]), config=config)
    samples = jax.vmap(sample_for_source)(jax.tree.map(lambda leaf: leaf[0], memories))
    is_end = samples == EOS_ID
    is_after_end = jnp.cumsum(is_end, axis=-1) > jnp.where(is_end, 1, 0)
    samples = jnp.where(is_after_end, PADDING_ID, samples)

    memories = jax.tree.map(lambda leaf: jnp.repeat(leaf[:, :, None], _SAMPLE_COUNT, axis=2), memories)
    targets = jnp.stack([samples, samples])
    losses = network.compute_decoder_loss(params, memories, network.shift_right(targets), targets, config=config)
    conditional, unconditional = -losses.sum(axis=-1)
    scores = (conditional - variety * unconditional) / jnp.count_nonzero(~is_after_end, axis=-1)
    is_degenerate = is_end[..., 0] | ~is_end.any(axis=-1)
    return decoding.Hypotheses(samples, jnp.where(is_degenerate, scores - _DEGENERATE_PENALTY, scores))


class Generator(TrainedModel):
    """A reply generator. `apply(params, encode(dialogues))` gives the log-probabilities at each position of a reply.

    Attributes:
        units: The subwords.
        context: How many of a conversation's last turns are read.
        max_length: The maximum number of subwords in a reply.
    """

    KIND = "response generator"
    architectures = {"recurrent": network}  # noqa: RUF012 (a ClassVar of the base class)

    units: Units
    context: int
    max_length: int

    def __repr__(self) -> str:
        return f"Generator({len(self.units):,} subwords, {self.context} turns)"

    def _encode_pairs(self, dialogues: Dialogues) -> PairIds:
        return make_pairs(dialogues, dialogues.encode_turns(self.units), dialogues.reply_indices, self.context)

    def _generate(self, conversations: Iterable[Conversation], options: GenerateOptions) -> list[str]:
        contexts = read_conversations(conversations)
        if not len(contexts):
            return []
        sources = contexts.select_windows(contexts.encode_turns(self.units), contexts.last_turn_indices, self.context)
        sample = partial(
            _sample_replies,
            self.params,
            config=self.config,
            length=self.max_length,
            seed=np.uint32(options.seed),
            temperature=options.temperature,
            variety=options.variety,
        )
        samples = map_buckets(sample, pad_sources(sources), _CONVERSATIONS_PER_BATCH)
        replies = []
        for turns, tokens, scores in zip(contexts.dialogues, samples.tokens, samples.scores, strict=True):
            excluded_texts = {"", *(turn.text.casefold() for turn in turns)}
            texts = [self.units.decode(strip_eos(ids)) for ids in tokens[np.argsort(-scores)].tolist()]
            replies.append(next((text for text in texts if text.casefold() not in excluded_texts), texts[0]))
        return replies

    @accept_options(DialogueOptions)
    def encode(self, data: TableSource, options: DialogueOptions) -> network.Inputs:
        """Return the padded inputs of teacher forcing, with a row for each reply in the dialogues."""
        return make_inputs(self._encode_pairs(read_dialogues(data, options)))

    @accept_options(GenerateOptions)
    def replies(self, conversations: Iterable[Conversation], options: GenerateOptions) -> list[str]:
        """Return a reply to each conversation: the best of twelve samples that repeats none of its turns.

        Args:
            conversations: For each, a text or the turns so far.
        """
        return self._generate(conversations, options)

    @accept_options(GenerateOptions)
    def reply(self, conversation: Conversation, options: GenerateOptions) -> str:
        """Return a reply to a text, or to the turns so far."""
        return self._generate([conversation], options)[0]

    @accept_options(GeneratorEvaluationOptions)
    def evaluate(self, data: TableSource, options: GeneratorEvaluationOptions) -> GenerationScores:
        """Compute the perplexity of every reply, and the diversity of the replies generated for up to 300 contexts.

        Args:
            data: A table of dialogues, or lists of turns.
        """
        dialogues = read_dialogues(data, options)
        pairs = self._encode_pairs(dialogues)
        log_likelihood = compute_log_likelihoods(self.params, self.config, pairs).sum(dtype=np.float64)
        sampled_indices = np.random.default_rng(0).permutation(dialogues.reply_indices)[:_DIVERSITY_SAMPLE_SIZE]
        replies = self._generate(map(dialogues.get_context, sampled_indices.tolist()), options)
        return GenerationScores(
            perplexity=compute_perplexity(-log_likelihood / pairs.targets.lengths.sum()),
            distinct_1=compute_distinct_n(replies, 1),
            distinct_2=compute_distinct_n(replies, 2),
            replies=len(dialogues.reply_indices),
        )
