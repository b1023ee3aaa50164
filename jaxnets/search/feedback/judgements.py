"""Judged queries, from relevance judgements or from a click log."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import batched, compress
from urllib.parse import unquote

import numpy as np

from jaxnets.data.collection import read_queries
from jaxnets.data.formats.trec import align_query_ids, escape_id, read_qrels
from jaxnets.data.tokenizer import normalize_query
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.search.arrays import MISSING
from jaxnets.search.feedback.options import FeedbackOptions
from jaxnets.search.model import Index
lazy from jaxnets.clicks import Log, read_log
lazy from jaxnets.clicks.propensities import compute_click_labels

_BATCH_SIZE = 64
_MIN_RELATIVE_CLICK_RATE = 0.5  # against the query's best document; below it, clicks are taken for noise

type Gains = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class JudgedQueries:
    """Distinct queries, each with the positive gain of its relevant documents by their index in the collection."""

    texts: list[str]
    gains: list[dict[int, float]]

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, mask: np.ndarray) -> JudgedQueries:
        """Return the queries where the boolean `mask` is true."""
        return JudgedQueries(list(compress(self.texts, mask)), list(compress(self.gains, mask)))

    def split_batches(self) -> Iterator[tuple[int, ...]]:
        """Yield the queries' indices, in groups small enough to score at once."""
        return batched(range(len(self)), _BATCH_SIZE, strict=False)


def estimate_click_gains(log: Log) -> Gains:
    """Grade each query's most clicked documents by their click rates, corrected for position bias."""
    rates_by_query = defaultdict(dict)
    for (query, document), rate in zip(log.pairs.list_names(), compute_click_labels(log).tolist(), strict=True):
        if rate > 0:
            rates_by_query[query][document] = rate
    gains = {}
    for query, rates in rates_by_query.items():
        min_rate = _MIN_RELATIVE_CLICK_RATE * max(rates.values())
        gains[query] = {document: rate for document, rate in rates.items() if rate >= min_rate}
    return gains


def _read_gains(options: FeedbackOptions) -> Gains:
    if options.clicks is not None and options.qrels is not None:
        raise InputError("pass either `qrels` or `clicks`, not both")
    if options.clicks is not None:
        return estimate_click_gains(read_log(options.clicks, encoding=options.encoding))
    if options.qrels is None or options.queries is None:
        raise InputError("pass both `queries` and `qrels`, or `clicks`")
    return read_qrels(options.qrels, options.encoding)


def _read_texts(options: FeedbackOptions, gains: Gains) -> dict[str, str]:
    """Return the text of each query of `gains` that has one. Without `queries`, a click log's names are texts."""
    if options.queries is None:
        return {query: unquote(query) for query in gains}
    texts = read_queries(options.queries, options.encoding, query_field=options.query_field, query_id=options.query_id)
    texts = align_query_ids({escape_id(query): text for query, text in texts.items()}, gains)
    if missing := [query for query in gains if query not in texts]:
        cause = f"{len(missing):,} of the {len(gains):,} judged queries, such as {quote_excerpt(missing[0])}"
        if len(missing) == len(gains):
            raise InputError(f"`queries` lacks {cause}")
        warn_input(f"left out {cause}, which `queries` lacks")
    return {query: texts[query] for query in gains if query in texts}


def read_judgements(index: Index, options: FeedbackOptions, min_query_count: int) -> JudgedQueries:
    """Join queries with their relevant documents in `index`.

    Queries with the same normalized text are merged, so that none is both trained on and held out.
    """
    gains = _read_gains(options)
    texts_by_key = {}
    gains_by_key = defaultdict(dict)
    missing_documents = set()
    for query, text in _read_texts(options, gains).items():
        key = normalize_query(text)
        for document, gain in gains[query].items():
            if gain <= 0:
                continue
            position = index.documents.find(document)
            if position == MISSING:
                missing_documents.add(document)
            else:
                texts_by_key.setdefault(key, text)
                gains_by_key[key][position] = max(float(gain), gains_by_key[key].get(position, 0))
    if missing_documents:
        example = quote_excerpt(min(missing_documents))
        warn_input(f"left out {len(missing_documents):,} relevant documents that the index lacks, such as {example}")

    keys = [key for key, text in texts_by_key.items() if index.encode_queries([text]).weights.any()]
    if unmatched := texts_by_key.keys() - set(keys):
        example = quote_excerpt(texts_by_key[min(unmatched)])
        warn_input(f"left out {len(unmatched):,} queries with no word that any document has, such as {example}")
    if len(keys) < min_query_count:
        raise InputError(
            f"only {len(keys):,} distinct queries have a relevant document in the index; "
            f"cross-validation needs at least {min_query_count}"
        )
    return JudgedQueries([texts_by_key[key] for key in keys], [gains_by_key[key] for key in keys])
