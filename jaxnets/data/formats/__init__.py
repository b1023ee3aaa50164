"""Readers and writers of external file formats, one module for each."""

from jaxnets.data.options import FORMATS

COLLECTION_FORMATS = (*FORMATS, "lines", "trec")
"""The formats of documents and queries with ids. In `text` a file is one document, and in `lines` each line is."""
