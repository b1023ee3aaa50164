"""Write vectors and neighbour tables for other tools."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from jaxnets.data.formats.word2vec import format_binary_rows, format_header, format_text_rows
from jaxnets.data.writing import write_table, write_text
from jaxnets.embeddings.model import WordVectors
from jaxnets.embeddings.neighbours import find_all_neighbours
from jaxnets.embeddings.options import NeighbourTableOptions
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.outputs import StrPath
from jaxnets.serialization import check_result_output
from jaxnets.training.progress import Progress

_VECTORS_NAME = "vectors.tsv"
_METADATA_NAME = "metadata.tsv"
_CONFIG_NAME = "projector_config.pbtxt"
PROJECTOR_FILE_NAMES = (_VECTORS_NAME, _METADATA_NAME, _CONFIG_NAME)
_PROJECTOR_CONFIG = f"""# Exported by jaxnets
embeddings {{
  tensor_path: "{_VECTORS_NAME}"
  metadata_path: "{_METADATA_NAME}"
}}
""".encode()
_INVALID_KEY = re.compile(r"[ \t-\r\0]|\A\Z")
_INVALID_LABEL = re.compile(r"[\t\n\r]|\A\s*\Z")
_NEIGHBOUR_COLUMNS = ("key", "neighbour", "rank", "cosine")
_COSINE_DECIMALS = 4


def _prepare_projector_directory(directory: Path) -> None:
    """Create `directory`, and refuse to replace any file in it that an earlier export did not write."""
    try:
        directory.mkdir(exist_ok=True)
        config_path = directory / _CONFIG_NAME
        is_earlier_export = config_path.is_file() and config_path.read_bytes() == _PROJECTOR_CONFIG
    except OSError as error:
        raise InputError(f"can't write to the directory {directory}: {error.strerror}") from error
    for name in PROJECTOR_FILE_NAMES:
        path = directory / name
        if path.is_symlink() or (path.exists() and not is_earlier_export):
            raise InputError(f"{path} exists and is not from an earlier export; choose another directory or remove it")
        check_result_output(path)


def export_vectors(model: WordVectors, path: StrPath, format: str) -> None:
    """Write `model` in one of `EXPORT_FORMATS`. Nothing is written if the format can't hold one of its words."""
    words = model.words.tolist()
    invalid_words = list(filter((_INVALID_LABEL if format == "projector" else _INVALID_KEY).search, words))
    if invalid_words:
        raise InputError(
            f"the {format} format can't hold a key that is empty or contains white space, "
            f"like {quote_excerpt(invalid_words[0])} ({len(invalid_words):,} in all); nothing was written"
        )
    if format == "projector":
        directory = Path(path)
        _prepare_projector_directory(directory)
        # The config comes first, so that an interrupted export can be repeated.
        write_text(directory / _CONFIG_NAME, [_PROJECTOR_CONFIG], mode=model.file_mode)
        write_text(directory / _VECTORS_NAME, format_text_rows(None, model.vectors, "\t"), mode=model.file_mode)
        write_text(directory / _METADATA_NAME, ["\n".join([*words, ""])], mode=model.file_mode)
        return
    header = [] if format == "glove" else [format_header(model.vectors)]
    format_rows = format_binary_rows if format == "word2vec-binary" else format_text_rows
    write_text(path, chain(header, format_rows(words, model.vectors)), mode=model.file_mode)


def export_neighbour_table(model: WordVectors, path: StrPath, options: NeighbourTableOptions) -> None:
    """Write a row for each word and each of its nearest neighbours."""

    def generate_rows() -> Iterator[tuple[str, str, int, float]]:
        progress = Progress(options.progress)
        with progress.track("searching", "words", len(model)):
            nearest = find_all_neighbours(
                model.vectors, options.k, approximate=options.approximate, advance=progress.advance
            )
        for word, rows, cosines in zip(model.words, *nearest, strict=True):
            for rank, (neighbour, cosine) in enumerate(zip(model.words[rows], cosines.tolist(), strict=True), 1):
                yield word, neighbour, rank, round(cosine, _COSINE_DECIMALS)

    write_table(path, _NEIGHBOUR_COLUMNS, generate_rows(), mode=model.file_mode)
