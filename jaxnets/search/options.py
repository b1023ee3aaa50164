"""The options of indexing, of changing an index, and of queries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

lazy from numpy.typing import ArrayLike

from jaxnets.data.formats import COLLECTION_FORMATS
from jaxnets.data.options import EncodingOptions
from jaxnets.errors import InputError
from jaxnets.options import Options, option
from jaxnets.outputs import StrPath
from jaxnets.training.options import LoopOptions
lazy from jaxnets.embeddings import WordVectors
lazy from jaxnets.encoders import BiEncoder, CrossEncoder
lazy from jaxnets.matching import Matcher
lazy from jaxnets.ranking import Ranker

RANKERS = ("hybrid", "bm25", "dense")

type VectorSource = StrPath | WordVectors
type EncoderSource = StrPath | BiEncoder | Callable[[list[str]], ArrayLike]
type Embeddings = Mapping[str, ArrayLike]
type Embedding = ArrayLike
type RerankerSource = StrPath | CrossEncoder | BiEncoder | Matcher | Ranker
type FilterMapping = Mapping[str, object]
type RunSource = StrPath | Mapping[str, Mapping[str, float]]
type QrelsSource = StrPath | Mapping[str, Mapping[str, int]]
type OutputPath = StrPath


@dataclass(frozen=True, kw_only=True)
class DocumentOptions(EncodingOptions):
    """How documents are read. An index records these with each source, for `sync`."""

    field: Sequence[str] | None = option(None, "a column of text", default_help="title and text", metavar="COLUMN")
    id: str | None = option(None, "the column of ids", default_help="id, _id, docno, …", metavar="COLUMN")
    store: Sequence[str] = option((), "a column to keep with each document, for hits and filters", metavar="COLUMN")
    format: str | None = option(
        None,
        "the format of the files; lines is a document on each line",
        default_help="by suffix",
        choices=COLLECTION_FORMATS,
    )
    include: Sequence[str] = option((), "in directories, read only the files that match", metavar="GLOB")
    exclude: Sequence[str] = option((), "in directories, skip the files that match", metavar="GLOB")


@dataclass(frozen=True, kw_only=True)
class IndexOptions(LoopOptions, DocumentOptions):
    """The options of `index`."""

    language: str | None = option(None, "for stems and stop words, or none", default_help="guessed from the text")
    ranker: str = option("hybrid", "bm25 trains no vectors and needs no JAX", choices=("hybrid", "bm25"))
    encoder: EncoderSource | None = option(None, "add a pretrained text encoder, by name or directory", metavar="MODEL")
    embeddings: Embeddings | None = option(None, "a precomputed vector for each document's id", cli=False)
    vectors: VectorSource | None = option(None, "add word vectors, or a model2vec directory", metavar="MODEL")
    dim: int = option(256, "the dimension of the learnt vectors", maximum=4096)
    k1: float = option(1.2, "BM25's term frequency saturation", minimum=0, maximum=100)
    b: float = option(0.6, "BM25's length normalization", minimum=0, maximum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vectors is not None and self.ranker == "bm25":
            raise InputError("`vectors` extends the learnt vectors, which `ranker='bm25'` leaves out")


@dataclass(frozen=True, kw_only=True)
class UpdateOptions(Options):
    """The options that `add`, `remove` and `sync` share."""

    retrain: bool = option(True, "train again once most of the text is new since the last training")
    progress: bool = option(False, "show progress on standard error", cli=False)
    output: OutputPath | None = option(None, "where to save the index; `sync` saves only a change", cli=False)


@dataclass(frozen=True, kw_only=True)
class AddOptions(UpdateOptions, DocumentOptions):
    """The options of `Index.add`, and of `Index.sync` for the sources that it is given."""

    embeddings: Embeddings | None = option(None, "a precomputed vector for each new document's id", cli=False)


@dataclass(frozen=True, kw_only=True)
class FilterOptions(Options):
    """The options of `Index.list_documents`."""

    where: Sequence[str] | FilterMapping = option(
        (),
        "keep the documents with FIELD=VALUE; also != < <= > >= and ^= (prefix). Repeat = for any of several values",
        metavar="CONDITION",
    )


@dataclass(frozen=True, kw_only=True)
class RetrievalOptions(FilterOptions):
    """The options that `query` and `run` share."""

    k: int = option(10, "results for each query")
    ranker: str = option("hybrid", "the first stage's score", choices=RANKERS)
    operators: bool = option(False, 'exclude the documents with a -term or a -"phrase"')
    spelling: bool = option(True, "match a word that no document has to a close spelling")
    reranker: RerankerSource | None = option(None, "a cross-encoder, a matcher or a learnt ranker", metavar="MODEL")
    depth: int = option(30, "results that `reranker` scores")
    keep: float | None = option(
        None,
        "the first stage's weight beside `reranker`",
        default_help="a matcher's own, 0.7 for a cross-encoder, 0.8 for a ranker",
        minimum=0,
        maximum=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep is not None and self.reranker is None:
            raise InputError("`keep` weighs the first stage against `reranker`, which is not given")


@dataclass(frozen=True, kw_only=True)
class QueryOptions(RetrievalOptions):
    """The options of `Index.query`."""

    passages: bool = option(False, "return the best passages, of which a document may have several")
    snippets: bool = option(True, "extract each hit's snippet")
    embedding: Embedding | None = option(None, "the query's precomputed vector", cli=False)


@dataclass(frozen=True, kw_only=True)
class QueryFileOptions(EncodingOptions):
    """How queries are read."""

    query_field: str | None = option(None, "the column of query texts", default_help="text, query, …", metavar="COLUMN")
    query_id: str | None = option(None, "the column of query ids", default_help="id, qid, …", metavar="COLUMN")


@dataclass(frozen=True, kw_only=True)
class BatchOptions(QueryFileOptions, RetrievalOptions):
    """The options of `Index.run`."""

    k: int = option(1000, "documents for each query")
    operators: bool = option(False, 'interpret "phrases" and -terms, which are otherwise plain words')
    embeddings: Embeddings | None = option(None, "a precomputed vector for each query's id", cli=False)


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(QueryFileOptions):
    """The options of `features`."""

    qrels: QrelsSource | None = option(None, "the labels", default_help="all 0", metavar="QRELS")
    runs: Sequence[RunSource] = option(
        (),
        "a run whose scores are features; the first gives the documents",
        default_help="the index's own",
        metavar="RUN",
        flags=("--run",),
    )
    k: int = option(100, "documents for each query")


@dataclass(frozen=True, kw_only=True)
class RunFileOptions(Options):
    """How a command writes a TREC run."""

    tag: str = option("jaxnets", "the run's name, in its last column")
