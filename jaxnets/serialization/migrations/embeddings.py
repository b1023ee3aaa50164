"""Word vectors of format 1."""

from jaxnets.serialization.contents import Contents

_RENAMES = {"ngram_keys": "subwords/keys", "ngram_vectors": "subwords/vectors"}


def migrate(contents: Contents) -> None:
    """Move the n-gram arrays below `subwords`."""
    for old_path, new_path in _RENAMES.items():
        contents.move(old_path, new_path)
