"""A trained retriever, which selects a reply from those seen in training."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnets.data.ragged import RaggedArray
from jaxnets.data.vocabulary import Vocabulary
from jaxnets.errors import InputError
from jaxnets.metrics.result import Result
from jaxnets.nn.mixed_precision import matmul
from jaxnets.options import accept_options
from jaxnets.responses import network
from jaxnets.responses.dataset import Conversation, Dialogues, read_conversations, read_dialogues
from jaxnets.responses.options import BestOptions, DialogueOptions
from jaxnets.seq2seq.dataset import pad_rows
from jaxnets.seq2seq.options import TableSource
from jaxnets.serialization import Contents, expect_array
from jaxnets.similarity import select_top_k
from jaxnets.training.batches import by_width
from jaxnets.training.inference import map_buckets
from jaxnets.training.model import TrainedModel, array_field

CHOICE_COUNT = 10
"""The true reply and its distractors, in evaluation."""

_EXTRA_CANDIDATES = 100  # are ranked too, in case the best ones repeat the context
_REPETITION_JACCARD = 0.5
_QUERY_BATCH_SIZE = 64

_encode_context = jax.jit(network.encode_context, static_argnames="config")
_encode_reply = jax.jit(network.encode_reply, static_argnames="config")


class ScoredReply(NamedTuple):
    """A reply and its cosine with the context."""

    text: str
    score: float


@dataclass(frozen=True)
class Recall(Result):
    """The fractions of `replies` that rank in the top 1, 2 and 5 of ten choices. A tie counts against a reply."""

    recall_at_1: float
    recall_at_2: float
    recall_at_5: float
    replies: int

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> Recall:
        """Compute the recalls from scores of shape `[reply_count, choice_count]`, with the true reply's first."""
        ranks = (scores >= scores[:, :1]).sum(axis=1)
        return cls(*(float(np.mean(ranks <= cutoff)) for cutoff in (1, 2, 5)), replies=len(ranks))


class DistinctReplies(NamedTuple):
    """Each reply's id among the distinct case-folded texts, and the index of each text's first turn."""

    ids: np.ndarray
    turn_indices: np.ndarray


def factorize_replies(dialogues: Dialogues) -> DistinctReplies:
    """Number the distinct replies in order of first occurrence."""
    id_by_text: dict[str, int] = {}
    texts = (dialogues.texts[index].casefold() for index in dialogues.reply_indices.tolist())
    ids = np.array([id_by_text.setdefault(text, len(id_by_text)) for text in texts], np.int32)
    _, first_rows = np.unique(ids, return_index=True)
    return DistinctReplies(ids, dialogues.reply_indices[first_rows])


def sample_choices(dialogues: Dialogues) -> np.ndarray:
    """Return turn indices of shape `[reply_count, 10]`: each reply, then nine other texts, drawn with a fixed seed."""
    replies = factorize_replies(dialogues)
    text_count = len(replies.turn_indices)
    if text_count < CHOICE_COUNT:
        raise InputError(f"evaluating needs at least {CHOICE_COUNT} different replies, and there are {text_count}")
    rng = np.random.default_rng(0)
    offsets = [1 + rng.choice(text_count - 1, CHOICE_COUNT - 1, replace=False) for _ in replies.ids]
    distractor_ids = (replies.ids[:, None] + offsets) % text_count
    return np.column_stack([dialogues.reply_indices, replies.turn_indices[distractor_ids]])


def _map_encoder(
    encode: Callable[..., Array], params: network.Params, config: network.Config, ids: RaggedArray
) -> np.ndarray:
    buckets = [(rows, ids.to_padded(rows, width)) for rows, width in by_width(ids.lengths)]
    return map_buckets(partial(encode, params, config=config), buckets)


def compute_reply_vectors(params: network.Params, config: network.Config, ids: RaggedArray) -> np.ndarray:
    """Return a unit vector for each of at least one row of `ids`."""
    return _map_encoder(_encode_reply, params, config, ids)


class Retriever(TrainedModel):
    """A dual encoder with its replies. `apply(params, encode(conversations))` gives the cosine of each candidate.

    Attributes:
        vocabulary: The words.
        candidates: The replies to select from.
        candidate_vectors: Their unit vectors, in float16, since they are most of the model's size.
    """

    KIND = "response retriever"
    architectures = {"dual encoder": network}  # noqa: RUF012 (a ClassVar of the base class)

    vocabulary: Vocabulary
    candidates: Sequence[str]
    candidate_vectors: np.ndarray = array_field()

    def __repr__(self) -> str:
        return f"Retriever({len(self.candidates):,} replies)"

    @classmethod
    def restore_fields(cls, values: dict[str, Any], contents: Contents) -> dict[str, Any]:
        """Also check the shape of `candidate_vectors`."""
        values = super().restore_fields(values, contents)
        shape = (len(values["candidates"]), values["config"].dim)
        expect_array(contents.arrays, "candidate_vectors", shape, np.float16)
        return values

    @cached_property
    def _float32_vectors(self) -> np.ndarray:
        return np.asarray(self.candidate_vectors, np.float32)

    def _encode_contexts(self, conversations: Dialogues) -> RaggedArray:
        ids = conversations.encode_turns(self.vocabulary)
        return conversations.select_windows(ids, conversations.last_turn_indices, self.config.turns)

    def encode(self, data: Iterable[Conversation]) -> np.ndarray:
        """Return the padded ids of each conversation's last turns, of shape `[conversation_count, time]`."""
        return pad_rows(self._encode_contexts(read_conversations(data)))

    def apply(self, params: network.Params, inputs: Array) -> Array:
        """Return cosines of shape `[..., len(candidates)]`. The stored `candidate_vectors` are constants."""
        context_vectors = network.encode_context(params, inputs, config=self.config)
        return matmul(context_vectors, jnp.asarray(self.candidate_vectors, jnp.float32).T)

    def _rank_replies(self, scores: np.ndarray, turns: Iterable[str], count: int) -> list[ScoredReply]:
        turn_word_sets = [set(self.vocabulary.tokenize(text)) for text in turns]

        def repeats_context(reply: ScoredReply) -> bool:
            words = set(self.vocabulary.tokenize(reply.text))
            return any(len(words & other) > _REPETITION_JACCARD * len(words | other) for other in turn_word_sets)

        indices = select_top_k(scores, count + _EXTRA_CANDIDATES).indices.tolist()
        replies = [ScoredReply(self.candidates[index], float(scores[index])) for index in indices]
        return sorted(replies, key=repeats_context)[:count]

    @accept_options(BestOptions, positional=("n",))
    def best(self, conversations: Iterable[Conversation], options: BestOptions) -> list[list[ScoredReply]]:
        """Return each conversation's `n` best replies and their cosines. Those that repeat one of its turns are last.

        Args:
            conversations: For each, a text or the turns so far.
        """
        contexts = read_conversations(conversations)
        if not len(contexts):
            return []
        vectors = _map_encoder(_encode_context, self.params, self.config, self._encode_contexts(contexts))
        results = []
        for start in range(0, len(vectors), _QUERY_BATCH_SIZE):
            batch = slice(start, start + _QUERY_BATCH_SIZE)
            for scores, turns in zip(vectors[batch] @ self._float32_vectors.T, contexts.dialogues[batch], strict=True):
                results.append(self._rank_replies(scores, (turn.text for turn in turns), options.n))
        return results

    def replies(self, conversations: Iterable[Conversation]) -> list[str]:
        """Return the best reply to each conversation."""
        return [replies[0].text for replies in self.best(conversations, 1)]

    def reply(self, conversation: Conversation) -> str:
        """Return the best reply to a text, or to the turns so far."""
        return self.replies([conversation])[0]

    @accept_options(DialogueOptions)
    def evaluate(self, data: TableSource, options: DialogueOptions) -> Recall:
        """Rank each reply among nine others from the same dialogues.

        Args:
            data: A table of dialogues, or lists of turns.
        """
        dialogues = read_dialogues(data, options)
        choices = sample_choices(dialogues)
        ids = dialogues.encode_turns(self.vocabulary)
        contexts = dialogues.select_windows(ids, dialogues.reply_indices - 1, self.config.turns)
        context_vectors = _map_encoder(_encode_context, self.params, self.config, contexts)
        turn_vectors = compute_reply_vectors(self.params, self.config, ids)
        scores = [np.vecdot(context_vectors, turn_vectors[turn_indices]) for turn_indices in choices.T]
        return Recall.from_scores(np.column_stack(scores))
