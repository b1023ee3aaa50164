"""The options of every command that reads files."""

from dataclasses import dataclass

from jaxnets.errors import InputError
from jaxnets.options import Options, option

FORMATS = ("text", "jsonl", "csv", "tsv", "parquet", "xlsx")


def check_encoding(encoding: str) -> None:
    """Raise `InputError` unless `encoding` names a text encoding."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"`encoding` {encoding!r} is not a text encoding; try utf-8, cp1252 or utf-16") from None


@dataclass(frozen=True, kw_only=True)
class EncodingOptions(Options):
    """How text files are decoded."""

    encoding: str = option("utf-8", "the encoding of input files, such as cp1252 or utf-16", metavar="NAME")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoding(self.encoding)


@dataclass(frozen=True, kw_only=True)
class TableOptions(EncodingOptions):
    """How tables are read."""

    format: str | None = option(None, "the format of input files", default_help="by suffix", choices=FORMATS)
