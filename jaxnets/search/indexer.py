"""Construction of an index's arrays from documents, and insertion and removal without analyzing the others again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from jaxnets.search.analysis import AnalyzedTexts, Analyzer
from jaxnets.search.arrays import MISSING, invert_selection
from jaxnets.search.documents import Documents, Passages
from jaxnets.search.model import Index
from jaxnets.search.postings import Bm25Parameters, Lexicon, count_content_terms, update_lexicon


class AnalyzedDocuments(NamedTuple):
    """Documents, their passages, and each passage's scored text and terms."""

    documents: Documents
    passages: Passages
    texts: list[str]
    analyzed: AnalyzedTexts


class LexicalIndex(NamedTuple):
    """An index without vectors, and its id of each term of the `AnalyzedTexts` that it was built from."""

    index: Index
    term_ids: np.ndarray


def analyze_documents(documents: Documents, analyzer: Analyzer) -> AnalyzedDocuments:
    """Split documents into passages, and analyze those."""
    passages = Passages.from_documents(documents, analyzer.version)
    texts = passages.select_scored_texts(documents, np.arange(len(passages)), analyzer.version)
    analyzed = analyzer.analyze_batch(texts)
    return AnalyzedDocuments(documents, replace(passages, lengths=count_content_terms(analyzed)), texts, analyzed)


def build_lexical_index(
    collection: AnalyzedDocuments, analyzer: Analyzer, settings: Mapping[str, object], extra_terms: Sequence[str] = ()
) -> LexicalIndex:
    """Build the postings of a collection. `extra_terms` occur in no passage, and follow its own in `term_ids`."""
    passage_count = len(collection.passages)
    update = update_lexicon(
        Lexicon.create_empty(),
        passage_map=np.empty(0, np.int32),
        added=collection.analyzed._replace(terms=[*collection.analyzed.terms, *extra_terms]),
        added_passages=np.arange(passage_count),
        removed=analyzer.analyze_batch([]),
        passage_lengths=collection.passages.lengths,
        parameters=Bm25Parameters.from_settings(settings),
    )
    index = Index(
        documents=collection.documents,
        passages=replace(collection.passages, is_trained=np.ones(passage_count, bool)),
        lexicon=update.lexicon,
        analyzer=analyzer,
        settings=settings,
    )
    return LexicalIndex(index, update.added_term_ids)


def restore_frequencies(index: Index) -> Index:
    """Analyze the documents of a format 1 index again, since it stored no term frequencies or passage lengths."""
    postings = index.lexicon.postings
    if len(postings.frequencies) == len(postings.passages) or index.term_vectors is None:
        return index
    collection = analyze_documents(index.documents, index.analyzer)
    vector_terms = index.terms.select(index.term_vectors.term_ids)
    extra_terms = sorted(set(vector_terms).difference(collection.analyzed.terms))
    rebuilt = build_lexical_index(collection, index.analyzer, index.settings, extra_terms).index
    term_ids = np.fromiter(map(rebuilt.terms.find, vector_terms), np.int32)
    return replace(
        index,
        lexicon=rebuilt.lexicon,
        passages=replace(rebuilt.passages, is_trained=index.passages.is_trained),
        term_vectors=replace(index.term_vectors, term_ids=term_ids),
    )


def _order_documents(index: Index, added: Documents, removed_indices: np.ndarray) -> np.ndarray:
    """Return the new order of the documents, as indices into the current ones followed by `added`."""
    positions = np.fromiter(map(index.documents.find_position, added.ids), np.int64)
    order = np.insert(np.arange(len(index)), positions, len(index) + np.arange(len(added)))
    return order[~np.isin(order, removed_indices)]


def splice_index(
    index: Index, added: AnalyzedDocuments, removed_indices: np.ndarray, encoder_vectors: np.ndarray | None
) -> Index:
    """Insert and remove documents. BM25's weights are recomputed, and the term vectors stay as they are.

    Args:
        index: The current index.
        added: Documents whose ids no remaining document has.
        removed_indices: The documents to remove.
        encoder_vectors: The pretrained encoder's vectors of the added passages, if the index has such vectors.
    """
    document_order = _order_documents(index, added.documents, removed_indices)
    document_map = invert_selection(document_order, len(index) + len(added.documents))
    old_document_indices = np.append(index.passages.document_indices, len(index) + added.passages.document_indices)
    document_indices = document_map[old_document_indices]
    passage_order = np.argsort(document_indices, stable=True)[np.count_nonzero(document_indices == MISSING) :]
    passage_map, added_passages = np.split(
        invert_selection(passage_order, len(document_indices)), [len(index.passages)]
    )

    removed_passages = np.flatnonzero(passage_map == MISSING)
    removed_texts = index.passages.select_scored_texts(index.documents, removed_passages, index.analyzer.version)
    # A passage that a replaced or renamed document had is not new to the term vectors.
    trained_texts = set(compress(removed_texts, index.passages.is_trained[removed_passages]))
    is_trained = np.array([text in trained_texts for text in added.texts], bool)
    passages = index.passages.splice(
        replace(added.passages, is_trained=is_trained), passage_order, document_indices[passage_order]
    )
    update = update_lexicon(
        index.lexicon,
        passage_map=passage_map,
        added=added.analyzed,
        added_passages=added_passages,
        removed=index.analyzer.analyze_batch(removed_texts),
        passage_lengths=passages.lengths,
        parameters=Bm25Parameters.from_settings(index.settings),
    )
    documents = index.documents.splice(added.documents, document_order)
    spliced = replace(index, documents=documents, passages=passages, lexicon=update.lexicon)

    if index.term_vectors is not None and index.passage_vectors is not None:
        term_vectors = index.term_vectors.renumber(update.old_term_ids)
        added_vectors = term_vectors.embed_passages(spliced.scorer.get_weight_matrix()[added_passages])
        passage_vectors = index.passage_vectors.splice(added_vectors, passage_order)
        spliced = replace(spliced, term_vectors=term_vectors, passage_vectors=passage_vectors)
    if index.encoder_vectors is not None and encoder_vectors is not None:
        spliced = replace(spliced, encoder_vectors=index.encoder_vectors.splice(encoder_vectors, passage_order))
    return spliced
