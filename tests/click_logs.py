"""Click logs from known parameters, sampled without the code under test."""

import numpy as np

from jaxnets import clicks
from jaxnets.data.formats.yandex import ClickedPages
from jaxnets.data.ragged import RaggedArray

ATTRACTION = np.array([0.8, 0.6, 0.4, 0.2])
SATISFACTION = np.array([0.2, 0.7, 0.5, 0.3])
PROPENSITIES = np.array([1, 0.6, 0.3, 0.2])
DBN_CONTINUATION = 0.85
DCM_CONTINUATIONS = np.array([0.7, 0.5, 0.3, 0.3])
CCM_CONTINUATIONS = np.array([0.9, 0.7, 0.2])


def make_log(documents, is_clicked, query_count=1):
    """Build a log from arrays of shape `[pages, ranks]`. The queries take turns, and the documents are a, b, c…"""
    page_count, rank_count = documents.shape
    pages = ClickedPages(
        query_names=["q", *(f"q{index}" for index in range(1, query_count))],
        document_names=list("abcdefghij"),
        sessions=np.arange(page_count),
        queries=np.arange(page_count, dtype=np.int32) % query_count,
        documents=RaggedArray(documents.astype(np.int32).ravel(), np.full(page_count, rank_count)),
        click_counts=is_clicked.astype(np.int32).ravel(),
        unshown_clicks=0,
    )
    return clicks.Log.from_pages(pages)


def compute_continuation(model, rank, documents, is_clicked):
    """Return the probability that a user who has examined `rank` examines the next one."""
    attraction = ATTRACTION[documents]
    after_skip, if_unsatisfied, if_satisfied = CCM_CONTINUATIONS
    return {
        "cascade": np.where(is_clicked, 0, 1),
        "dcm": np.where(is_clicked, DCM_CONTINUATIONS[rank], 1),
        "ccm": np.where(is_clicked, if_unsatisfied * (1 - attraction) + if_satisfied * attraction, after_skip),
        "sdbn": np.where(is_clicked, 1 - SATISFACTION[documents], 1),
        "dbn": np.where(is_clicked, 1 - SATISFACTION[documents], 1) * DBN_CONTINUATION,
    }[model]


def sample_log(model, page_count=20_000, seed=0):
    """Sample a model's clicks on random orders of four documents."""
    rng = np.random.default_rng(seed)
    documents = rng.permuted(np.tile(np.arange(4), (page_count, 1)), axis=1)
    is_clicked = np.zeros(documents.shape, bool)
    is_examined = np.ones(page_count, bool)
    last_click = np.zeros(page_count, int)
    for rank in range(4):
        if model in ("pbm", "ubm"):
            is_examined = rng.random(page_count) < PROPENSITIES[rank - last_click if model == "ubm" else rank]
        is_clicked[:, rank] = is_examined & (rng.random(page_count) < ATTRACTION[documents[:, rank]])
        last_click[is_clicked[:, rank]] = rank + 1
        if model not in ("pbm", "ubm"):
            is_examined &= rng.random(page_count) < compute_continuation(
                model, rank, documents[:, rank], is_clicked[:, rank]
            )
    return make_log(documents, is_clicked)
