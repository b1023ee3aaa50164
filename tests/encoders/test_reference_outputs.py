"""Outputs against those recorded from sentence-transformers, by `data/record_outputs.py`."""

from functools import partial

import huggingface_hub.constants  # noqa: F401 (locates the user's cache before a fixture redirects XDG_CACHE_HOME)
import numpy as np
import pytest
from contract import check_trained_model

from jaxnets import encoders
from jaxnets.data import hub
from jaxnets.errors import InputError

assert_close = partial(np.testing.assert_allclose, rtol=0, atol=1e-4)


def check_outputs(model, name, expected):
    if isinstance(model, encoders.CrossEncoder):
        assert_close(model.score(expected["pairs"], warn_truncated=False), expected["scores"][name])
    else:
        embeddings = model.embed(expected["texts"], warn_truncated=False)
        assert embeddings.dtype == np.float32
        assert_close(embeddings[:, :24], expected["embeddings"][name])


@pytest.mark.parametrize(
    "name", ["bi_encoder", "roberta", "distilbert", "static", "cross_encoder", "roberta_cross_encoder"]
)
def test_a_tiny_checkpoint_and_its_stored_and_exported_copies(name, checkpoints, expected):
    model = encoders.load(checkpoints / name)
    check_outputs(model, name, expected)
    model.save("stored")
    check_outputs(encoders.load("stored", fingerprint=model.fingerprint), name, expected)
    encoders.load("stored").export("exported")
    check_outputs(encoders.load("exported", fingerprint=model.fingerprint), name, expected)


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "minishlab/potion-base-8M",
    ],
)
def test_a_published_model(name, expected):
    try:
        snapshot = hub.download_model(name)
    except InputError as error:
        pytest.skip(str(error))
    model = encoders.load(name)
    assert (model.name, model.revision) == (name, snapshot.revision)
    check_outputs(model, name, expected)


def test_the_query_prompt(bi_encoder, expected):
    assert_close(
        bi_encoder.embed(expected["texts"], prompt="query", warn_truncated=False), expected["query_embeddings"]
    )


@pytest.mark.parametrize("name", ["bi_encoder", "static"])
def test_unpacked_rows_give_the_same_embeddings_under_every_transformation(name, checkpoints, expected):
    outputs = check_trained_model(encoders.load(checkpoints / name), expected["texts"])
    assert_close(outputs, expected["embeddings"][name])


def test_unpacked_pairs_give_the_same_scores_under_every_transformation(cross_encoder, expected):
    assert_close(check_trained_model(cross_encoder, expected["pairs"]), expected["scores"]["cross_encoder"])
