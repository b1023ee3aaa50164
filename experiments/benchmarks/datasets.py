"""Public data sets, converted to the tables that jaxnets reads. Each function returns the paths of the splits."""

import gzip
import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from harness import WORK_DIRECTORY

type Splits = dict[str, Path]
"""A file for `train`, `test` and, where there is one, `valid`."""

MR_FOLD_COUNT = 10
CMUDICT_VALIDATION_WORDS = 3000

_LABELLED_COLUMNS = ("label", "text")
_PAIR_COLUMNS = ("source", "target")


def write_jsonl(name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    """Write rows to `NAME.jsonl` in the work directory."""
    path = WORK_DIRECTORY / f"{name}.jsonl"
    path.write_text("".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows))
    return path


def _decode_lines(content: bytes, encoding: str = "utf-8") -> list[str]:
    """Split before decoding, since `str.splitlines` would take Latin-1's 0x85 for a line break."""
    return [line.decode(encoding) for line in content.splitlines()]


def prepare_mr(data_directory: Path) -> list[Splits]:
    """Return the splits of ten-fold cross-validation."""
    rows = []
    for label in ("neg", "pos"):
        content = (data_directory / f"classification/mr/rt-polarity.{label}").read_bytes()
        rows += [(label, line) for line in _decode_lines(content, "latin-1")]
    row_folds = np.random.default_rng(0).permutation(len(rows)) % MR_FOLD_COUNT
    return [
        {
            "train": write_jsonl(f"mr{fold}.train", _LABELLED_COLUMNS, compress(rows, row_folds != fold)),
            "test": write_jsonl(f"mr{fold}.test", _LABELLED_COLUMNS, compress(rows, row_folds == fold)),
        }
        for fold in range(MR_FOLD_COUNT)
    ]


def prepare_sst2(data_directory: Path) -> Splits:
    splits = {}
    for split, suffix in {"train": "train", "valid": "dev", "test": "test"}.items():
        lines = _decode_lines((data_directory / f"classification/sst2/stsa.binary.{suffix}").read_bytes())
        splits[split] = write_jsonl(f"sst2.{split}", _LABELLED_COLUMNS, (line.split(" ", 1) for line in lines))
    return splits


def prepare_trec(data_directory: Path) -> Splits:
    """Return the questions with their six coarse labels."""
    splits = {}
    for split in ("train", "test"):
        lines = _decode_lines((data_directory / f"classification/trec/TREC.{split}").read_bytes(), "latin-1")
        rows = (re.split(r":\S+ ", line, maxsplit=1) for line in lines)
        splits[split] = write_jsonl(f"trec.{split}", _LABELLED_COLUMNS, rows)
    return splits


def prepare_cmudict(data_directory: Path) -> Splits:
    """Return a row for each pronunciation, without stress marks. A tenth of the words are the test set."""
    with zipfile.ZipFile(data_directory / "seq2seq/cmudict/cmudict.zip") as archive:
        entries = [line.split() for line in _decode_lines(archive.read("cmudict/cmudict"), "latin-1")]
    pairs = dict.fromkeys((word, re.sub(r"\d", "", " ".join(phones))) for word, _, *phones in entries)
    words = np.random.default_rng(0).permutation(sorted({word for word, _ in pairs})).tolist()
    test_end = len(words) // 10
    validation_end = test_end + CMUDICT_VALIDATION_WORDS
    words_by_split = {
        "test": set(words[:test_end]),
        "valid": set(words[test_end:validation_end]),
        "train": set(words[validation_end:]),
    }
    return {
        split: write_jsonl(
            f"cmudict.{split}", _PAIR_COLUMNS, ((word, phones) for word, phones in pairs if word in split_words)
        )
        for split, split_words in words_by_split.items()
    }


def prepare_multi30k(data_directory: Path) -> Splits:
    """Return German sources with English targets."""
    splits = {}
    for split, stem in {"train": "train", "valid": "val", "test": "test_2016_flickr"}.items():
        paths = [data_directory / f"seq2seq/multi30k/{stem}.{language}.gz" for language in ("de", "en")]
        sources, targets = (_decode_lines(gzip.decompress(path.read_bytes())) for path in paths)
        splits[split] = write_jsonl(f"multi30k.{split}", _PAIR_COLUMNS, zip(sources, targets, strict=True))
    return splits


def get_dialogue_splits(data_directory: Path) -> Splits:
    return {split: data_directory / f"dialogue/self-dialogue/{split}.jsonl.gz" for split in ("train", "valid", "test")}
