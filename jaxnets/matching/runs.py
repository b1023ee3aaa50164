"""A first stage's run, joined with its texts and its relevance judgements."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from jaxnets.data.collection import read_documents, read_queries
from jaxnets.data.formats.trec import Qrels, Run, align_query_ids, escape_id, rank_documents, read_run
from jaxnets.data.tokenizer import normalize_query
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.matching.options import CollectionOptions, Source
from jaxnets.matching.pairs import Pairs
from jaxnets.outputs import StrPath

_NEGATIVE_DEPTH = 30  # the unjudged documents among this many of a run's first ones are the negatives


class PairId(NamedTuple):
    """The ids of a query and a document."""

    query: str
    document: str

    def describe(self) -> str:
        """Return the pair's location, for a message."""
        return f"query {quote_excerpt(self.query)}, document {quote_excerpt(self.document)}"


@dataclass(frozen=True)
class Candidates:
    """A run, and the texts of queries and documents by their escaped ids."""

    run: Run
    queries: Mapping[str, str]
    documents: Mapping[str, str]

    def has_texts(self, pair: PairId) -> bool:
        """Return whether both texts of a pair are known."""
        return pair.query in self.queries and pair.document in self.documents

    def get_texts(self, pair: PairId) -> tuple[str, str]:
        """Return the query and the document of a pair, or raise `InputError`."""
        query = quote_excerpt(pair.query)
        if pair.query not in self.queries:
            raise InputError(f"the run's query {query} is not among the queries")
        if pair.document not in self.documents:
            document = quote_excerpt(pair.document)
            raise InputError(f"the run's document {document}, for query {query}, is not among the documents")
        return self.queries[pair.query], self.documents[pair.document]


def _escape_keys(texts: Mapping[str, str]) -> dict[str, str]:
    return {escape_id(id): text for id, text in texts.items()}


def read_run_queries(source: Source, run: Run, options: CollectionOptions) -> dict[str, str]:
    """Return each query's text by its id, spelled as in `run`."""
    queries = read_queries(source, options.encoding, query_field=options.query_field, query_id=options.query_id)
    return align_query_ids(_escape_keys(queries), run)


def read_candidates(
    run: Source, queries: Source, documents: Source, options: CollectionOptions, outputs: Collection[StrPath] = ()
) -> Candidates:
    """Read a run with its queries and documents. Files among `outputs` are skipped in a directory."""
    scores = read_run(run, options.encoding)
    query_texts = read_run_queries(queries, scores, options)
    texts = read_documents(documents, encoding=options.encoding, field=options.field, id=options.id, outputs=outputs)
    return Candidates(scores, query_texts, _escape_keys(texts))


@dataclass(frozen=True)
class JudgedRun:
    """Candidates, and the qrels of some of their queries."""

    candidates: Candidates
    qrels: Qrels

    @classmethod
    def from_qrels(cls, qrels: Qrels, candidates: Candidates) -> Self:
        """Join `qrels`, whose query ids may differ from the run's by zero padding."""
        return cls(candidates, align_query_ids(qrels, candidates.run.keys() | candidates.queries.keys()))

    def _list_labels(self) -> dict[PairId, int]:
        labels = {}
        for query, grades in self.qrels.items():
            top_documents = rank_documents(self.candidates.run.get(query, {}))[:_NEGATIVE_DEPTH]
            for document, grade in (dict.fromkeys(top_documents, 0) | grades).items():
                labels[PairId(query, document)] = grade
        return labels

    def to_pairs(self) -> Pairs:
        """Return each judged document with its grade, and the unjudged ones at the top of the run with the label 0."""
        labels = self._list_labels()
        if missing := [pair for pair in labels if not self.candidates.has_texts(pair)]:
            message = f"{len(missing):,} of {len(labels):,} pairs have no text, such as {missing[0].describe()}"
            if len(missing) > len(labels) / 2:
                raise InputError(message)
            warn_input(message)
        if unranked := [query for query in self.qrels if query not in self.candidates.run]:
            warn_input(
                f"`run` lacks {len(unranked):,} of the {len(self.qrels):,} judged queries, such as "
                f"{quote_excerpt(unranked[0])}, so only judged documents can be their negatives"
            )
        ids = list(filter(self.candidates.has_texts, labels))
        pairs = Pairs.from_texts(map(self.candidates.get_texts, ids), np.array([labels[id] for id in ids], np.float64))
        pairs.check_lengths(lambda row: ids[row].describe())
        return pairs

    def select_queries(self, pairs: Pairs) -> Self | None:
        """Keep the queries of `pairs` and the documents that have a text, or return None if no query remains."""
        candidates = self.candidates
        texts = {normalize_query(pairs.texts[index]) for index in np.unique(pairs.lists.query_indices)}
        run = {}
        for query in sorted(self.qrels.keys() & candidates.run.keys() & candidates.queries.keys()):
            scores = {id: score for id, score in candidates.run[query].items() if id in candidates.documents}
            if scores and normalize_query(candidates.queries[query].strip()) in texts:
                run[query] = scores
        if not run:
            return None
        return replace(self, candidates=replace(candidates, run=run), qrels={query: self.qrels[query] for query in run})
