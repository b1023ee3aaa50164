"""The benchmarks' corpora, as files of space-separated tokens that jaxnets and its peers read alike.

Each is written once, to the work directory.
"""

import gzip
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np
from harness import WORK_DIRECTORY

from jaxnets.data.tokenizer import Tokenizer
from jaxnets.outputs import write_atomically

_DICTIONARY_MARKUP = r"\\[^\\\n]*\\|\[(?:1913 webster|webster 1913|wordnet|pjc|century)[^\]]*\]"
_DICTIONARY_LINE_LENGTH = 1000
_ABSTRACT_COLLECTIONS = ("cacm", "cisi", "cranfield", "med", "scifact")
_SHORT_CORPUS_TURNS = 103_000  # about a million tokens
_ZIPF_CHUNK_TOKENS = 1_000_000


def _write_corpus(name: str, lines: Iterable[Sequence[str]]) -> Path:
    path = WORK_DIRECTORY / f"{name}.txt"
    if not path.exists():
        with write_atomically(path) as temp_path, temp_path.open("w") as file:
            file.writelines(" ".join(tokens) + "\n" for tokens in lines if tokens)
    return path


def _read_dictionary_words(name: str) -> list[str]:
    with gzip.open(f"/usr/share/dictd/{name}.dict.dz", "rt", errors="replace") as file:
        return re.findall(r"[a-z]{2,}|\b[ai]\b", re.sub(_DICTIONARY_MARKUP, " ", file.read().lower()))


def _read_turns(data_directory: Path) -> Iterator[str]:
    for path in sorted(data_directory.glob("dialogue/self-dialogue/*.jsonl.gz")):
        with gzip.open(path, "rt") as file:
            for line in file:
                yield from json.loads(line)["turns"]


def _read_abstracts(data_directory: Path) -> Iterator[str]:
    for collection in _ABSTRACT_COLLECTIONS:
        with (data_directory / "retrieval" / collection / "corpus.jsonl").open() as file:
            for document in map(json.loads, file):
                yield f"{document['title']} {document['text']}"


def _read_treebank_sentences(data_directory: Path) -> Iterator[str]:
    with zipfile.ZipFile(data_directory / "lm/ptb/ptb.zip") as archive:
        for name in archive.namelist():
            if Path(name).name.startswith("ptb."):
                yield from archive.read(name).decode().splitlines()


def prepare_dictionary() -> Path:
    """Return GCIDE and WordNet, from Debian's dict-gcide and dict-wn, without markup and in lines of 1,000 words."""
    words = chain.from_iterable(map(_read_dictionary_words, ["gcide", "wn"]))
    return _write_corpus("dictionary", batched(words, _DICTIONARY_LINE_LENGTH, strict=False))


def prepare_mixed(data_directory: Path) -> Path:
    """Return dialogue turns, scientific abstracts and Penn Treebank's sentences, unshuffled and in uneven lines."""
    texts = chain(
        _read_turns(data_directory), _read_abstracts(data_directory), _read_treebank_sentences(data_directory)
    )
    return _write_corpus("mixed", map(Tokenizer.WORDS, texts))


def prepare_short(data_directory: Path) -> Path:
    """Return about a million tokens of dialogue, one turn a line."""
    return _write_corpus("short", map(Tokenizer.WORDS, islice(_read_turns(data_directory), _SHORT_CORPUS_TURNS)))


def generate_zipf(
    token_count: int,
    vocabulary_size: int | None,
    singleton_count: int = 0,
    line_length: int = 20,
    exponent: float = 1.25,
) -> Path:
    """Return random text whose word frequencies follow Zipf's law.

    Args:
        token_count: The number of tokens, which is rounded up to whole millions.
        vocabulary_size: The number of distinct words. With None, the vocabulary keeps growing with the text.
        singleton_count: The number of tokens to replace with words that occur only once.
        line_length: The number of tokens on a line.
        exponent: The exponent of the distribution.
    """

    def generate_lines() -> Iterator[Sequence[str]]:
        rng = np.random.default_rng(0)
        for start in range(0, token_count, _ZIPF_CHUNK_TOKENS):
            ranks = rng.zipf(exponent, _ZIPF_CHUNK_TOKENS)
            if vocabulary_size is not None:
                ranks %= vocabulary_size
            words = [f"w{rank}" for rank in ranks.tolist()]
            chunk_singleton_count = singleton_count * len(words) // token_count
            for index in rng.choice(len(words), chunk_singleton_count, replace=False).tolist():
                words[index] = f"once{start + index}"
            yield from batched(words, line_length, strict=False)

    name = f"zipf-{token_count}-{vocabulary_size}-{singleton_count}-{line_length}-{exponent}"
    return _write_corpus(name, generate_lines())
