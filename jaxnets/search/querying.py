"""The path of a query: parsing, analysis, filters, retrieval, reranking and hits."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
lazy from numpy.typing import ArrayLike

from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.resources import map_in_threads
from jaxnets.search.arrays import MISSING
from jaxnets.search.hits import Hit
from jaxnets.search.options import BatchOptions, QueryOptions, RetrievalOptions
from jaxnets.search.phrases import search_tiers, stack_tiers
from jaxnets.search.query_syntax import ParsedQuery, parse_query
from jaxnets.search.retrieval import Retriever, select_rows
from jaxnets.search.scorer import QueryBatch
from jaxnets.search.snippets import extract_snippet
from jaxnets.similarity import TopK
lazy from jaxnets.data.cells import format_cell
lazy from jaxnets.data.collection import read_queries
lazy from jaxnets.data.formats.trec import Run
lazy from jaxnets.search.encoding import encode_query_texts, select_embeddings
lazy from jaxnets.search.model import Index
lazy from jaxnets.search.second_stage import rerank_results

MAX_QUERY_TERMS = 10_000
# A batch's scores stay in the cache if the collection is small, and its term vectors are bounded.
_SCORES_PER_BATCH = 1 << 19
_TERMS_PER_BATCH = 1 << 11
_MIN_BATCH_SIZE = 32
_MAX_BATCH_SIZE = 128


class EncodedQuery(NamedTuple):
    """A query's terms that the index has, with their weights, and the words that were corrected."""

    term_ids: list[int]
    weights: list[float]
    corrections: dict[str, str]


def encode_query(index: Index, text: str, *, spelling: bool = True) -> EncodedQuery:
    """Analyze a query, and look up its terms."""
    analyzed = index.analyzer.analyze_query(text, index.lexicon, spelling=spelling)
    term_ids = list(map(index.lexicon.terms.find, analyzed.terms))
    weights = analyzed.weights
    if MISSING in term_ids:
        weights = [weight for term_id, weight in zip(term_ids, weights, strict=True) if term_id != MISSING]
        term_ids = [term_id for term_id in term_ids if term_id != MISSING]
    if len(term_ids) > MAX_QUERY_TERMS:
        counts = f"has {len(term_ids):,} terms; the limit is {MAX_QUERY_TERMS:,}"
        raise InputError(f"the query {quote_excerpt(text)} {counts}")
    return EncodedQuery(term_ids, weights, analyzed.corrections)


def pad_queries(queries: Sequence[EncodedQuery], encoder_vectors: np.ndarray | None = None) -> QueryBatch:
    """Stack queries. Padding has weight 0 and repeats a term of the batch."""
    lengths = np.array([len(query.term_ids) for query in queries])
    mask = np.arange(lengths.max(initial=1))[None, :] < lengths[:, None]
    flat_ids = list(chain.from_iterable(query.term_ids for query in queries))
    term_ids = np.full(mask.shape, flat_ids[0] if flat_ids else 0, np.int64)
    term_ids[mask] = flat_ids
    weights = np.zeros(mask.shape, np.float32)
    weights[mask] = list(chain.from_iterable(query.weights for query in queries))
    return QueryBatch(term_ids, weights, encoder_vectors)


def _create_retriever(index: Index, options: RetrievalOptions) -> Retriever:
    has_vectors = index.passage_vectors is not None or index.encoder_vectors is not None
    if options.ranker == "dense" and not has_vectors:
        raise InputError("`ranker='dense'` needs vectors, but this index was built with `ranker='bm25'`")
    allowed_passages = None
    if options.where:
        allowed_passages = np.flatnonzero(index.match_documents(options.where)[index.scorer.document_indices])
    return Retriever(index.scorer, index.fusion, options.ranker if has_vectors else "bm25", allowed_passages)


class _Answer(NamedTuple):
    """The results of the query at `row`, in tiers that rank one after the other."""

    row: int
    query: EncodedQuery
    tiers: list[TopK]


def _iterate_batches(
    parsed: Sequence[ParsedQuery], encoded: Sequence[EncodedQuery], passage_count: int
) -> Iterator[list[int]]:
    """Group the rows of queries of similar length. One with a phrase or an exclusion is searched alone."""
    max_size = min(max(_SCORES_PER_BATCH // passage_count, _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
    batch = []
    lengths = [len(query.term_ids) for query in encoded]
    for row in sorted(range(len(parsed)), key=lengths.__getitem__):
        if parsed[row].phrases or parsed[row].exclusions:
            yield [row]
            continue
        if batch and (len(batch) == max_size or len(batch) * lengths[row] > _TERMS_PER_BATCH):
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch


def _search(
    index: Index,
    parsed: Sequence[ParsedQuery],
    embeddings: ArrayLike | None,
    options: RetrievalOptions,
    *,
    by_passage: bool = False,
) -> Iterator[_Answer]:
    """Yield each query's best passages, in any order of the queries."""
    retriever = _create_retriever(index, options)
    vectors = None
    if embeddings is not None or (index.encoder_vectors is not None and options.ranker != "bm25"):
        vectors = encode_query_texts(index, [query.text for query in parsed], embeddings)
    k = options.k if options.reranker is None else max(options.k, options.depth)
    # In a thread, analysis would hold the interpreter lock that the other threads need between array operations.
    all_encoded = [encode_query(index, query.text, spelling=options.spelling) for query in parsed]

    def search_batch(rows: list[int]) -> list[_Answer]:
        encoded = [all_encoded[row] for row in rows]
        batch = pad_queries(encoded, None if vectors is None else vectors[rows])
        first = parsed[rows[0]]
        if first.phrases or first.exclusions:
            tiers = [search_tiers(index, retriever, first, batch, k, by_passage=by_passage)]
        else:
            tiers = [[result] for result in retriever.search(batch, k, by_passage=by_passage)]
        return list(map(_Answer, rows, encoded, tiers, strict=True))

    map_batches = map_in_threads if len(parsed) > 1 else map
    for answers in map_batches(search_batch, _iterate_batches(parsed, all_encoded, len(index.passages))):
        if options.reranker is None:
            yield from answers
            continue
        texts = [parsed[answer.row].text for answer in answers]
        reranked = rerank_results(index, texts, [answer.tiers for answer in answers], options)
        for answer, tiers in zip(answers, reranked, strict=True):
            yield answer._replace(tiers=[select_rows(stack_tiers(tiers), slice(options.k))])


def _explain_no_results(index: Index, parsed: ParsedQuery, options: RetrievalOptions) -> str:
    if not parsed.text.strip():
        return "has only exclusions" if parsed.exclusions else "is empty"
    terms = index.analyzer.analyze(parsed.text)
    if not terms:
        return "has only stop words or punctuation"
    if (options.where or parsed.exclusions) and any(map(index.lexicon.get_frequency, terms)):
        return "matches only documents that are filtered out"
    return "has no word that any document has"


def _make_hits(index: Index, query: EncodedQuery, result: TopK, with_snippets: bool) -> list[Hit]:
    documents = index.documents
    passages = index.passages
    document_indices = passages.document_indices[result.indices]
    texts = passages.select_texts(documents, result.indices)
    snippets = [""] * len(texts)
    if with_snippets:
        term_ids = np.array(query.term_ids, np.int64)
        terms = map(index.lexicon.terms.__getitem__, query.term_ids)
        term_weights = dict(zip(terms, index.scorer.get_idf(term_ids).tolist(), strict=True))
        snippets = [extract_snippet(text, term_weights, index.analyzer) for text in texts]
    ids = documents.ids.select(document_indices)
    starts = passages.find_character_starts(documents, result.indices)
    headings = passages.headings.select(result.indices)
    fields = documents.select_fields(document_indices)
    return [
        Hit(
            ids[row],
            score,
            snippets[row],
            passage=texts[row],
            span=(starts[row], starts[row] + len(texts[row])),
            heading=headings[row],
            fields=fields[row],
            corrections=query.corrections,
        )
        for row, score in enumerate(result.scores.tolist())
    ]


def answer_query(index: Index, text: str, options: QueryOptions) -> list[Hit]:
    """Implement `Index.query`."""
    if not isinstance(text, str):
        text = format_cell(text)
    if not text.strip():
        raise InputError("the query is empty")
    parsed = parse_query(text.encode(errors="replace").decode(), operators=options.operators)
    embeddings = None if options.embedding is None else np.asarray(options.embedding)[None]
    (answer,) = _search(index, [parsed], embeddings, options, by_passage=options.passages)
    result = stack_tiers(answer.tiers)
    if not len(result.indices):
        warn_input(f"found nothing: the query {_explain_no_results(index, parsed, options)}")
    return _make_hits(index, answer.query, result, options.snippets)


def answer_queries(index: Index, queries: object, options: BatchOptions) -> Run:
    """Implement `Index.run`."""
    texts = read_queries(queries, options.encoding, query_field=options.query_field, query_id=options.query_id)
    parsed = [parse_query(text, operators=True) if options.operators else ParsedQuery(text) for text in texts.values()]
    embeddings = None if options.embeddings is None else select_embeddings(options.embeddings, list(texts), "query")
    query_ids = list(texts)
    passage_ids = index.documents.id_objects[index.scorer.document_indices]
    run = {query_id: {} for query_id in query_ids}
    for answer in _search(index, parsed, embeddings, options):
        passages, scores = stack_tiers(answer.tiers)
        run[query_ids[answer.row]] = dict(zip(passage_ids[passages].tolist(), scores.tolist(), strict=True))
    unanswered = [(query_id, query) for query_id, query in zip(texts, parsed, strict=True) if not run[query_id]]
    if unanswered:
        query_id, query = unanswered[0]
        cause = f"{quote_excerpt(query_id)} {_explain_no_results(index, query, options)}"
        warn_input(f"found nothing for {len(unanswered):,} of {len(texts):,} queries: {cause}")
    return run
