"""A trained language model."""

import dataclasses

import numpy as np

from jaxnets.data.documents import Documents, LineReader
from jaxnets.data.ragged import EOS_ID, RaggedArray
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.data.vocabulary import Vocabulary
from jaxnets.errors import InputError
from jaxnets.language import network
from jaxnets.language.completion import Completion, complete_prefix
from jaxnets.language.generation import append_text, read_prompt, sample_tokens, split_prompt
from jaxnets.language.options import CompleteOptions, SampleOptions, TextOptions
from jaxnets.language.query_log import QueryLog
from jaxnets.language.scoring import Score, score_rows, score_stream
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath
from jaxnets.training.model import TrainedModel


class LanguageModel(TrainedModel):
    """A recurrent language model. `apply(params, encode(lines))` gives each position's next-token logits.

    Attributes:
        vocabulary: The tokens, and how text is split into them.
        query_log: The training text's frequent lines, which `complete` uses.
    """

    KIND = "language model"
    architectures = {"recurrent": network}  # noqa: RUF012 (a ClassVar of the base class)

    vocabulary: Vocabulary
    query_log: QueryLog = dataclasses.field(default_factory=QueryLog)

    def __repr__(self) -> str:
        return f"LanguageModel({len(self.vocabulary):,} tokens, {self.config.cell})"

    def _read_lines(self, data: Documents, options: TextOptions) -> RaggedArray:
        is_pretokenized = self.vocabulary.tokenizer == Tokenizer.WHITESPACE
        tokenizer = Tokenizer.WHITESPACE if is_pretokenized else Tokenizer.WORDS
        reader = LineReader(tokenizer, options.encoding, options.field, options.format)
        return self.vocabulary.encode(reader.read_lines(data))

    @accept_options(TextOptions)
    def encode(self, data: Documents, options: TextOptions) -> np.ndarray:
        """Return each line's ids after a leading `EOS_ID`, padded with −1, of shape `[line_count, 1 + max_length]`."""
        lines = self._read_lines(data, options)
        ids = lines.to_padded(np.arange(len(lines)), int(lines.lengths.max(initial=0)))
        return np.pad(ids, ((0, 0), (1, 0)), constant_values=EOS_ID)

    @accept_options(TextOptions)
    def score(self, data: Documents, options: TextOptions) -> Score:
        """Compute the perplexity of running text. Every token and line end counts.

        Args:
            data: A path, several paths, or an iterable of lines or token lists.
        """
        ids = self._read_lines(data, options).append_eos().values
        if not len(ids):
            raise InputError("the text to score is empty")
        return score_stream(self.params, self.config, ids)

    @accept_options(TextOptions)
    def score_lines(self, data: Documents, options: TextOptions) -> list[Score]:
        """Score each line of `data` independently of the others."""
        return score_rows(self.params, self.config, self._read_lines(data, options).append_eos())

    @accept_options(SampleOptions, positional=("length", "temperature", "top_k", "seed"))
    def sample(self, prompt: str = "", *, options: SampleOptions) -> str:
        """Return `prompt` followed by sampled text, which never has `<unk>`."""
        prompt_ids = self.vocabulary.encode(split_prompt(prompt)).to_stream()[:-1]
        token_ids = sample_tokens(self.params, self.config, read_prompt(self.params, self.config, prompt_ids), options)
        return append_text(prompt, self.vocabulary.decode(token_ids), self.vocabulary.tokenizer)

    @accept_options(CompleteOptions, positional=("k", "length"))
    def complete(self, prefix: str, options: CompleteOptions) -> list[Completion]:
        """Return the likeliest ways to finish a line, from the logged queries and from beam search.

        Args:
            prefix: The start of the line. Unless it ends in a space, its last word may be unfinished: "new yo" can
                become "new york".
        """
        return complete_prefix(self.params, self.config, self.vocabulary, self.query_log, prefix, options)


def load(path: StrPath) -> LanguageModel:
    """Open a stored language model."""
    return LanguageModel.load(path)
