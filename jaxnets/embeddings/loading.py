"""Open a stored model, another tool's vectors, or vectors on the Hugging Face Hub."""

import numpy as np

from jaxnets import serialization
from jaxnets.data.options import EncodingOptions
from jaxnets.data.tokenizer import Tokenizer
from jaxnets.embeddings.hashed_subwords import HashedSubwords
from jaxnets.embeddings.model import WordVectors
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath, compute_output_mode
lazy from jaxnets.data.formats.fasttext import FastTextModel, is_fasttext_model, read_fasttext_model
lazy from jaxnets.data.formats.word2vec import read_vectors
lazy from jaxnets.data.sources import open_source
lazy from jaxnets.embeddings.download import download_vectors, read_static_model


def _convert_fasttext_model(model: FastTextModel, file_mode: int) -> WordVectors:
    subwords = None
    if model.max_length:
        subwords = HashedSubwords(model.bucket_rows, model.min_length, model.max_length)
        subwords.average_into(model.words, model.word_rows)
    return WordVectors(
        words=np.array(model.words, object),
        vectors=model.word_rows,
        counts=model.counts,
        tokenizer=Tokenizer.WHITESPACE,  # as in fastText, which does not fold case
        config={"subwords": subwords is not None},
        subwords=subwords,
        file_mode=file_mode,
    )


def _read_foreign_file(path: StrPath, encoding: str) -> WordVectors:
    file_mode = compute_output_mode([path])
    with open_source(path) as source:
        if is_fasttext_model(source):
            return _convert_fasttext_model(read_fasttext_model(source, encoding), file_mode)
        words, vectors = read_vectors(source, encoding)
    return WordVectors(np.array(words, object), vectors, file_mode=file_mode)


@accept_options(EncodingOptions)
def load(path: StrPath, options: EncodingOptions) -> WordVectors:
    """Open word vectors. The format is told by the content.

    Args:
        path: A jaxnets model, word2vec text or binary vectors, GloVe vectors, or a fastText `.vec` or `.bin` file.
            Only a string of the form `hf://OWNER/NAME` or `hf://OWNER/NAME/FILE` is downloaded.
    """
    if isinstance(path, str) and path.startswith("hf://"):
        path = download_vectors(path)
        if path.is_dir():
            return read_static_model(path)
    if serialization.is_stored(path):
        return serialization.load(path, WordVectors)
    return _read_foreign_file(path, options.encoding)
