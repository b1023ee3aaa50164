"""Format 1 search indexes. They keep their analyzer, their passages and their ranking formula."""

import numpy as np

from jaxnets.serialization.contents import Arrays, Contents, expect_array

_RENAMED_PATHS = {
    "ids/data": "documents/ids/data",
    "ids/edges": "documents/ids/offsets",
    "texts/data": "documents/texts/data",
    "texts/edges": "documents/texts/offsets",
    "owners": "passages/document_indices",
    "spans": "passages/spans",
    "term_vectors": "term_vectors/vectors",
    "passage_vectors": "passage_vectors/vectors",
    "postings": None,
    "terms": None,
}
FUSION_SETTINGS = {
    "dense_weight": 0.4,
    "feature_weights": {"soft_match": 1.0, "feedback": 0.4},
    "rescore_depth": 50,
    "idf_exponent": 1.0,
    "query_frequency_exponent": 1.0,
    "clip_cosines": False,
}
# Format 1 trained a vector for each term of several passages, within these bounds.
_MIN_VECTOR_COUNT = 8192
_MAX_VECTOR_COUNT = 65_536


def _compute_offsets(lengths: object) -> np.ndarray:
    return np.cumulative_sum(np.asarray(lengths, np.int64), include_initial=True)


def _make_empty_strings(path: str, count: int) -> Arrays:
    return {f"{path}/data": np.empty(0, np.uint8), f"{path}/offsets": np.zeros(count + 1, np.int64)}


def _sort_lexicon(terms: list[str], arrays: Arrays) -> Arrays:
    """Sort the terms, which were in the order of their vectors, and their postings."""
    offsets = expect_array(arrays, "postings/edges", (len(terms) + 1,), np.int64)
    passages = expect_array(arrays, "postings/passages", (offsets[-1],), np.int32)
    weights = expect_array(arrays, "postings/weights", passages.shape)
    order = np.array(sorted(range(len(terms)), key=terms.__getitem__), np.int64)
    encoded_terms = [terms[row].encode() for row in order.tolist()]
    lengths = np.diff(offsets)[order]
    new_offsets = _compute_offsets(lengths)
    entries = np.repeat(offsets[order] - new_offsets[:-1], lengths) + np.arange(len(passages))
    return {
        "lexicon/terms/data": np.frombuffer(b"".join(encoded_terms), np.uint8),
        "lexicon/terms/offsets": _compute_offsets(list(map(len, encoded_terms))),
        "lexicon/postings/offsets": new_offsets,
        "lexicon/postings/passages": passages[entries],
        "lexicon/postings/weights": weights[entries],
        "lexicon/postings/frequencies": np.empty(0, np.uint16),
        "lexicon/postings/positions": np.empty(0, np.uint8),
        "lexicon/word_counts": np.empty(0, np.int64),
        **_make_empty_strings("lexicon/words", 0),
        "term_vectors/term_ids": np.argsort(order)[: len(arrays["term_vectors"])].astype(np.int32),
    }


def _has_outgrown_vectors(arrays: Arrays) -> bool:
    """Return whether training on the current documents would give twice as many vectors as the index has."""
    passage_counts = np.diff(arrays["postings/edges"])
    vector_count = np.clip(np.count_nonzero(passage_counts > 1), _MIN_VECTOR_COUNT, _MAX_VECTOR_COUNT)
    return bool(min(vector_count, len(passage_counts)) > 2 * len(arrays["term_vectors"]))


def migrate(contents: Contents) -> None:
    arrays = contents.arrays
    document_count = len(arrays["ids/edges"]) - 1
    passage_count = len(arrays["owners"])
    for name in ("ids", "texts"):
        offsets = expect_array(arrays, f"{name}/edges", (document_count + 1,), np.int64)
        expect_array(arrays, f"{name}/data", (offsets[-1],), np.uint8)
    expect_array(arrays, "passage_vectors", (passage_count, arrays["term_vectors"].shape[1]))
    spans = expect_array(arrays, "spans", (passage_count, 2), np.int64)
    arrays["spans"] = spans - arrays["texts/edges"][arrays["owners"], None]

    new_arrays = {
        **_sort_lexicon(contents.info["terms"], arrays),
        **_make_empty_strings("documents/titles", document_count),
        "documents/markups": np.zeros(document_count, np.uint8),
        "documents/file_keys": np.zeros(document_count, np.uint64),
        "documents/is_whole_file": np.zeros(document_count, bool),
        **_make_empty_strings("passages/headings", passage_count),
        "passages/lengths": np.zeros(passage_count, np.int32),
        "passages/is_trained": np.full(passage_count, not _has_outgrown_vectors(arrays)),
    }
    for old_path, new_path in _RENAMED_PATHS.items():
        contents.move(old_path, new_path)
    contents.arrays |= new_arrays
    contents.set_value("analyzer/version", 1)
    contents.set_value("fusion", dict(FUSION_SETTINGS))
