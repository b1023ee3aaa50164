"""`index`: documents → passages → postings → vectors → a stored index."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxnets.data.sources import collect_paths
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.options import accept_options
from jaxnets.search.analysis import Analyzer
from jaxnets.search.dense import STORAGE_DTYPE, TermVectors, VectorTable
from jaxnets.search.documents import Documents, Passages
from jaxnets.search.encoding import (
    PassageEncoder,
    encode_passage_texts,
    get_checkpoint_path,
    normalize_vectors,
    open_encoder,
    select_embeddings,
)
from jaxnets.search.indexer import AnalyzedDocuments, LexicalIndex, analyze_documents, build_lexical_index
from jaxnets.search.language import check_language, get_stop_words, guess_language
from jaxnets.search.model import Index
from jaxnets.search.options import Embeddings, IndexOptions
from jaxnets.search.scorer import Scorer
from jaxnets.search.sources import Provenance
from jaxnets.serialization import read_file
from jaxnets.similarity import l2_normalize
from jaxnets.training.checkpoint import Checkpoint, compute_digest
from jaxnets.training.driver import BaseRun
lazy from jaxnets.search.dataset import select_vocabulary
lazy from jaxnets.search.pretrained import PretrainedTerms, compute_pretrained_terms, join_term_vectors, open_pretrained
lazy from jaxnets.search.reading import get_reading_options, read_input
lazy from jaxnets.search.term_training import TermVectorResult, train_term_vectors
lazy from jaxnets.training.run import Run


class _TrainingData(NamedTuple):
    scorer: Scorer
    analyzer: Analyzer
    terms: Sequence[str]
    texts: Sequence[str]
    term_ids: np.ndarray
    lengths: np.ndarray


def warn_about_empty_documents(collection: AnalyzedDocuments) -> None:
    """Count the documents that no query can find."""
    term_counts = np.bincount(collection.passages.document_indices, collection.analyzed.lengths)
    empty_indices = np.flatnonzero(term_counts == 0)
    if len(empty_indices):
        example = quote_excerpt(collection.documents.ids[int(empty_indices[-1])])
        warn_input(f"{len(empty_indices):,} documents have no words to be found by, such as {example}")


def expand_embeddings(embeddings: Embeddings, collection: AnalyzedDocuments, dim: int | None = None) -> np.ndarray:
    """Give each passage the precomputed vector of its document."""
    ids = list(collection.documents.ids)
    vectors = normalize_vectors(select_embeddings(embeddings, ids, "document"), len(ids), "embeddings", dim)
    return vectors.astype(STORAGE_DTYPE)[collection.passages.document_indices]


def _create_analyzer(documents: Documents, language: str | None) -> Analyzer:
    return Analyzer.from_language(language or guess_language(documents.texts))  # ty: ignore[invalid-argument-type]


def _create_released_analyzer(documents: Documents, language: str | None) -> Analyzer:
    """Return the analyzer of the run that wrote a checkpoint of format 1."""
    passages = Passages.from_documents(documents, version=1)
    language = language or guess_language(passages.select_texts(documents, np.arange(len(passages))), version=1)
    return Analyzer(language, get_stop_words(language), version=1)


def _build_postings(
    collection: AnalyzedDocuments, analyzer: Analyzer, settings: Mapping[str, Any], pretrained: PretrainedTerms | None
) -> LexicalIndex:
    extra_terms = [] if pretrained is None else sorted(set(pretrained.terms).difference(collection.analyzed.terms))
    return build_lexical_index(collection, analyzer, settings, extra_terms)


def _is_released_run(run: BaseRun) -> bool:
    """Return whether `run` resumes a checkpoint of format 1, whose vectors belong to version 1 of the analyzer."""
    return run.checkpoint is not None and run.checkpoint.is_migrated


def _check_released_documents(index: Index, checkpoint: Checkpoint | None) -> None:
    """Refuse other documents than those of a format 1 checkpoint, which holds two digests in one string."""
    if checkpoint is None:
        return
    starts = index.documents.texts.offsets[index.passages.document_indices]
    digest = compute_digest(index.documents.ids.data) + compute_digest(index.passages.spans + starts[:, None])
    with read_file(checkpoint.path, "checkpoint", mapped=True) as contents:
        if contents.info["digests"]["the documents"] != digest:
            raise checkpoint.make_error("the documents have changed")


def _train_vectors(
    lexical: LexicalIndex, collection: AnalyzedDocuments, pretrained: PretrainedTerms | None, run: Run
) -> Index:
    """Train the dual encoder. `run` saves the index that this returns."""
    index = lexical.index
    analyzed = collection.analyzed

    def build_index(result: TermVectorResult) -> Index:
        vectors = TermVectors(result.term_ids, result.vectors)
        if pretrained is not None:
            term_ids = np.fromiter(map(index.terms.find, pretrained.terms), np.int32)
            weights = index.scorer.get_weight_matrix()
            vectors = join_term_vectors(vectors, TermVectors(term_ids, pretrained.vectors), weights)
        trained = replace(index, settings=result.settings, history=result.history)
        return trained.replace_term_vectors(vectors.term_ids, vectors.vectors)

    vocabulary = None
    if _is_released_run(run):
        # The rows of that checkpoint break ties between terms by first occurrence.
        term_ids = lexical.term_ids[: len(analyzed.terms)]
        vocabulary = term_ids[select_vocabulary(index.scorer.get_weight_matrix()[:, term_ids], analyzed.terms)]
        _check_released_documents(index, run.checkpoint)

    term_ids = lexical.term_ids[analyzed.term_ids]
    data = _TrainingData(
        index.scorer, index.analyzer, index.terms.tolist(), collection.texts, term_ids, analyzed.lengths
    )
    return train_term_vectors(
        data,
        run,
        build_index,
        dim=index.settings["dim"],
        vocabulary=vocabulary,
        settings=index.settings,
        digests={"the documents": (index.documents.ids.data, index.passages.spans)},
    )


def _compute_encoder_vectors(
    collection: AnalyzedDocuments, encoder: PassageEncoder | None, options: IndexOptions, run: BaseRun
) -> VectorTable | None:
    """Return the precomputed vectors if there are any, and otherwise those of `encoder`."""
    if options.embeddings is not None:
        return VectorTable.from_vectors(expand_embeddings(options.embeddings, collection))
    if encoder is None:
        return None
    vectors = encode_passage_texts(
        encoder,
        collection.texts,
        run.progress,
        output=options.output,
        checkpoint_every=options.checkpoint_every,
        mode=run.output_mode,
    )
    return VectorTable.from_vectors(vectors)


@accept_options(IndexOptions)
def index(documents: object, options: IndexOptions) -> Index:
    """Index documents, and train a dual encoder on them. This needs no judgements, and downloads only `encoder`.

    Args:
        documents: Files and directories, `{id: text}`, a table, rows as dictionaries, or texts, which are numbered
            from 1.
        options: Keywords, as declared by `IndexOptions`.

    Returns:
        The index, which is also saved if `output` is given.

    >>> hits = index({"a": "The cats sat on the mat", "b": "Dogs bark", "c": "Birds sing"}).query("cat")
    >>> hits[0].id, hits[0].snippet
    ('a', 'The cats sat on the mat')
    """
    language = None if options.language is None else check_language(options.language)
    input_paths = collect_paths(documents, options.vectors)
    training_run = None if options.ranker == "bm25" else Run(options, input_paths)
    run = training_run or BaseRun(options, input_paths)
    pretrained_words = None if options.vectors is None else open_pretrained(options.vectors)
    encoder = None if options.encoder is None else open_encoder(options.encoder, progress=options.progress)

    records, provenance = read_input(documents, get_reading_options(options), Provenance(), outputs=run.output_paths)
    stored_documents = Documents.from_records(records)
    del records  # they take several times the memory of the stored documents
    if options.store and not stored_documents.field_names:
        warn_input("`store` keeps columns of tables, but no document comes from one")
    create_analyzer = _create_released_analyzer if _is_released_run(run) else _create_analyzer
    analyzer = create_analyzer(stored_documents, language)
    collection = analyze_documents(stored_documents, analyzer)
    term_count = len(collection.analyzed.terms)
    if not term_count:
        raise InputError("the documents hold no words")
    warn_about_empty_documents(collection)
    sizes = f"{len(stored_documents):,} documents, {len(collection.passages):,} passages, {term_count:,} terms"
    run.log_info(f"{sizes}; language: {analyzer.language}")

    settings = {"k1": options.k1, "b": options.b, "dim": options.dim, "language": language}
    pretrained = None
    if pretrained_words is not None:
        pretrained = compute_pretrained_terms(pretrained_words, analyzer, collection.analyzed)
    lexical = _build_postings(collection, analyzer, settings, pretrained)
    built = replace(
        lexical.index,
        provenance=provenance.drop_unused_files(stored_documents.file_keys),
        encoder=options.encoder,
        encoder_reference=None if encoder is None else encoder.reference,
        encoder_vectors=_compute_encoder_vectors(collection, encoder, options, run),
        file_mode=run.output_mode,
    )
    if training_run is not None and collection.passages.lengths.any():
        built = _train_vectors(lexical._replace(index=built), collection, pretrained, training_run)
    elif options.output is not None:
        built.save(options.output)
    if options.output is not None and encoder is not None:
        get_checkpoint_path(options.output).unlink(missing_ok=True)
    return built


def _extract_pretrained_terms(index: Index) -> PretrainedTerms | None:
    """Return the pretrained part of an index's term vectors, so that retraining does not need their file."""
    if index.term_vectors is None:
        return None
    vectors = np.asarray(index.term_vectors.vectors)[:, index.settings["dim"] :]
    rows = np.flatnonzero(vectors.any(axis=1))
    if not len(rows):
        return None
    return PretrainedTerms(index.terms.select(index.term_vectors.term_ids[rows]), l2_normalize(vectors[rows]))


def rebuild_index(index: Index, *, progress: bool) -> Index:
    """Analyze an index's documents and train its vectors again. A guessed language is guessed again."""
    documents = index.documents
    pretrained = _extract_pretrained_terms(index)
    # Pretrained vectors are stored by term, so they need the same stems.
    language = index.settings.get("language", index.language)
    analyzer = index.analyzer if pretrained is not None else _create_analyzer(documents, language)
    if index.encoder_vectors is not None:
        analyzer = replace(analyzer, version=index.analyzer.version)  # the same passages
    collection = analyze_documents(documents, analyzer)
    settings = {name: index.settings[name] for name in ("k1", "b", "dim")} | {"language": language}
    lexical = _build_postings(collection, analyzer, settings, pretrained)
    built = replace(
        index,
        passages=lexical.index.passages,
        lexicon=lexical.index.lexicon,
        analyzer=analyzer,
        settings=settings,
        fusion=lexical.index.fusion,
        term_vectors=None,
        passage_vectors=None,
    )
    if index.term_vectors is None or not collection.passages.lengths.any():
        return built
    run = Run(IndexOptions(seed=index.settings.get("seed", 0), progress=progress))
    run.log_info(f"most of the text is new: training again on {len(documents):,} documents")
    return _train_vectors(lexical._replace(index=built), collection, pretrained, run)
