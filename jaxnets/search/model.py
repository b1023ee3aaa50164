"""The search index. Opening and querying one imports no JAX, unless an encoder or a reranker runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from jaxnets import serialization
from jaxnets.errors import InputError, quote_excerpt
from jaxnets.options import accept_options
from jaxnets.outputs import DEFAULT_MODE, StrPath
from jaxnets.search.analysis import Analyzer
from jaxnets.search.arrays import MISSING, CachingRecord, StringArray
from jaxnets.search.dense import TermVectors, VectorTable
from jaxnets.search.documents import Documents, FieldValue, Passages
from jaxnets.search.encoding import EncodeFunction, EncoderReference, encode_query_texts, open_query_encoder
from jaxnets.search.fusion import FusionConfig
from jaxnets.search.hits import Hit
from jaxnets.search.options import (
    AddOptions,
    BatchOptions,
    EncoderSource,
    FilterOptions,
    QueryOptions,
    UpdateOptions,
)
from jaxnets.search.postings import Lexicon
from jaxnets.search.querying import answer_queries, answer_query, encode_query, pad_queries
from jaxnets.search.retrieval import Retriever
from jaxnets.search.scorer import Candidates, QueryBatch, Scorer
from jaxnets.search.sources import Provenance
lazy from jaxnets.data.formats.trec import Run
lazy from jaxnets.search.filters import Condition, match_documents, parse_conditions, warn_no_documents
lazy from jaxnets.search.synchronization import sync_sources
lazy from jaxnets.search.updates import add_documents, remove_documents

_CACHED_FILTER_COUNT = 64


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Index(CachingRecord, serialization.StoredModel):
    """Documents, with what ranks them. `index[id]` is a document's text, and iteration yields the ids.

    An index never changes: `add`, `remove` and `sync` return a new one. Threads may share it, and it can be pickled.
    """

    KIND: ClassVar[str] = "search index"

    documents: Documents
    passages: Passages
    lexicon: Lexicon
    analyzer: Analyzer
    settings: Mapping[str, Any]
    """The options that it was built with."""
    history: Mapping[str, list[float]] = field(default_factory=dict)
    fusion: FusionConfig = field(default_factory=FusionConfig)
    term_vectors: TermVectors | None = None
    passage_vectors: VectorTable | None = None
    """The learnt dual encoder's vector of each passage."""
    encoder_vectors: VectorTable | None = None
    """The pretrained encoder's vector of each passage."""
    encoder_reference: EncoderReference | None = None
    provenance: Provenance = field(default_factory=Provenance)
    is_finetuned: bool = False
    """Whether it has learnt from judgements or clicks, which retraining would discard."""
    encoder: EncoderSource | None = None
    """The encoder to use instead of loading the one that `encoder_reference` names. It is not stored."""
    file_mode: int = DEFAULT_MODE

    def __repr__(self) -> str:
        return f"Index({len(self):,} documents, {self.language})"

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[str]:
        return iter(self.documents.ids)

    def __contains__(self, id: object) -> bool:
        return self.documents.find(str(id)) != MISSING

    def __getitem__(self, id: str) -> str:
        return self.documents.texts.select([self.find_document(id)])[0]

    @property
    def language(self) -> str:
        """The language of its stems and stop words."""
        return self.analyzer.language

    @property
    def terms(self) -> StringArray:
        return self.lexicon.terms

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(
            postings=self.lexicon.postings,
            passages=self.passages,
            term_vectors=self.term_vectors,
            passage_vectors=self.passage_vectors,
            encoder_vectors=self.encoder_vectors,
        )

    @cached_property
    def query_encoder(self) -> EncodeFunction:
        """The pretrained encoder's function for queries, which is loaded and checked on first use."""
        return open_query_encoder(self)

    def get_stored_fields(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_stored_fields().items() if name != "encoder"}

    def find_document(self, id: str) -> int:
        """Return a document's position, or raise `InputError`."""
        position = self.documents.find(str(id))
        if position == MISSING:
            example = quote_excerpt(self.documents.ids[0])
            raise InputError(f"the index has no document {quote_excerpt(str(id))}; its ids are like {example}")
        return position

    @cached_property
    def _match_conditions(self) -> Callable[[tuple[Condition, ...]], np.ndarray]:
        return lru_cache(_CACHED_FILTER_COUNT)(partial(match_documents, self.documents))

    def match_documents(self, where: Iterable[str | Mapping[str, object]]) -> np.ndarray:
        """Return the mask of the documents that pass a filter."""
        conditions = parse_conditions(where)
        mask = self._match_conditions(conditions)
        if not mask.any():
            warn_no_documents(conditions)
        return mask

    @accept_options(FilterOptions)
    def list_documents(self, options: FilterOptions) -> dict[str, dict[str, FieldValue]]:
        """Return the stored fields of each document that passes the filter `where`, by ascending id."""
        indices = np.flatnonzero(self.match_documents(options.where))[::-1]
        return dict(zip(self.documents.ids.select(indices), self.documents.select_fields(indices), strict=True))

    @accept_options(QueryOptions, positional=("k",))
    def query(self, text: str, options: QueryOptions) -> list[Hit]:
        """Search for one query. Documents that hold its quoted phrases rank first.

        Args:
            text: The query.
            options: Keywords, as declared by `QueryOptions`.

        Returns:
            The k best documents or passages, or as many as match.
        """
        return answer_query(self, text, options)

    @accept_options(BatchOptions, positional=("k",))
    def run(self, queries: object, options: BatchOptions) -> Run:
        """Search for many queries at once.

        Args:
            queries: A file, a table, `{id: text}`, or texts, which are numbered from 1.
            options: Keywords, as declared by `BatchOptions`.

        Returns:
            `{query id: {document id: score}}`, with each query's best document first.
        """
        return answer_queries(self, queries, options)

    def encode(self, text: str) -> list[int]:
        """Return the ids of a query's terms, without those that the index lacks."""
        return encode_query(self, text, spelling=False).term_ids

    def encode_queries(self, texts: Sequence[str]) -> QueryBatch:
        """Analyze queries, and encode them if the index has a pretrained encoder."""
        vectors = None if self.encoder_vectors is None else encode_query_texts(self, texts)
        return pad_queries([encode_query(self, text) for text in texts], vectors)

    def find_candidates(self, texts: Sequence[str], depth: int) -> tuple[QueryBatch, Candidates]:
        """Return the analyzed queries, and each one's `depth` best passages before rescoring."""
        queries = self.encode_queries(texts)
        return queries, Retriever(self.scorer, self.fusion).find_candidates(queries, depth)

    def replace_term_vectors(self, term_ids: np.ndarray, vectors: np.ndarray) -> Index:
        """Return an index with these vectors, of shape `[len(term_ids), dim]`, and passage vectors to match."""
        term_vectors = TermVectors(np.asarray(term_ids, np.int32), np.asarray(vectors, np.float32))
        passage_vectors = VectorTable.from_vectors(term_vectors.embed_passages(self.scorer.get_weight_matrix()))
        return replace(self, term_vectors=term_vectors, passage_vectors=passage_vectors)

    @accept_options(AddOptions)
    def add(self, documents: object, options: AddOptions) -> Index:
        """Return an index with `documents` too. They replace any of the same id.

        Args:
            documents: As for `jaxnets.search.index`.
            options: Keywords, as declared by `AddOptions`.
        """
        return add_documents(self, documents, options)

    @accept_options(UpdateOptions)
    def remove(self, ids: str | Iterable[str], options: UpdateOptions) -> Index:
        """Return an index without the documents `ids`, their words and their fields. `sync` does not restore them."""
        return remove_documents(self, [ids] if isinstance(ids, str) else list(ids), options)

    @accept_options(AddOptions)
    def sync(self, sources: StrPath | Sequence[StrPath] = (), *, options: AddOptions) -> Index:
        """Return an index that reflects the new, changed, renamed and deleted files of the recorded sources.

        Args:
            sources: Files and directories to record as sources too. They replace any sources that are missing.
            options: Keywords, as declared by `AddOptions`. Those for reading apply to `sources`.
        """
        return sync_sources(self, sources, options)


def load(path: StrPath, *, encoder: EncoderSource | None = None) -> Index:
    """Open a stored index. The file is mapped and verified as it is read, so even a large index opens at once.

    Args:
        path: The file.
        encoder: The function that the index was built with, or another location of its pretrained encoder.
    """
    return serialization.load(path, Index, mapped=True, encoder=encoder)
