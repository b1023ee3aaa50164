"""Migrations from format 1. Each module's `migrate(contents)` edits a file's contents into the current layout."""

from importlib import import_module

from jaxnets.serialization.contents import Contents

_MODULE_BY_KIND = {
    "checkpoint": "checkpoint",
    "classifier": "classification",
    "click model": "clicks",
    "language model": "language",
    "matcher": "matching",
    "ranker": "ranking",
    "responder": "responses",
    "search index": "search",
    "sequence-to-sequence model": "seq2seq",
    "word vectors": "embeddings",
}


def migrate_contents(contents: Contents) -> None:
    """Edit the contents of a format 1 file in place."""
    import_module(f"{__name__}.{_MODULE_BY_KIND[contents.kind]}").migrate(contents)
