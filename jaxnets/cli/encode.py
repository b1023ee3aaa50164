"""The `encode` command."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxnets.cli.commands import Argument, Command, make_output_argument, to_paths
from jaxnets.encoders.options import EmbedOptions, TextTableOptions
from jaxnets.notes import print_note
from jaxnets.options import option
lazy from jaxnets.encoders.dataset import check_embeddings_output, read_texts, write_embeddings
lazy from jaxnets.encoders.loading import load_bi_encoder


@dataclass(frozen=True, kw_only=True)
class _EncodeOptions(EmbedOptions, TextTableOptions):
    quiet: bool = option(False, "show no progress", flags=("-q", "--quiet"))


def encode_files(model: str, files: Sequence[str], output: str, **keywords: object) -> None:
    """Write a pretrained encoder's embedding of each line or row."""
    options = _EncodeOptions.from_keywords(keywords)
    paths = to_paths(files)
    checkpoint = f"{output}.checkpoint"
    check_embeddings_output(output, paths)
    ids, texts = read_texts(paths, options, outputs=[output, checkpoint])
    encoder = load_bi_encoder(model, progress=not options.quiet)
    embed_keywords = options.select(EmbedOptions) | {"progress": not options.quiet, "checkpoint": checkpoint}
    write_embeddings(output, ids, encoder.embed(texts, **embed_keywords), paths)
    if not options.quiet:
        print_note(f"saved {len(texts):,} embeddings of {encoder.dim} dimensions to {output}")


COMMAND = Command(
    "encode",
    encode_files,
    [
        Argument("model", "OWNER/NAME on the Hugging Face Hub, a checkpoint directory, or a stored model"),
        Argument("files", "a text on each line, or a table of texts", metavar="FILE", nargs="+"),
        make_output_argument("VECTORS", "a .npy file; .npz, .jsonl, .csv and .tsv also hold the ids"),
    ],
    [_EncodeOptions],
)
