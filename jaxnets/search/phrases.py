"""Retrieval for a query with phrases or exclusions. Postings narrow the passages, and their text decides."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from jaxnets.search.query_syntax import ParsedQuery, compile_phrase, fold_text
from jaxnets.search.retrieval import Retriever, select_rows
from jaxnets.search.scorer import QueryBatch
from jaxnets.similarity import TopK
lazy from jaxnets.search.model import Index


class _Tier(NamedTuple):
    """The passages that may belong to one tier of the ranking, and the test that decides."""

    mask: np.ndarray
    accept: Callable[[int], bool] | None


class _PhraseMatcher:
    """Tests passages for one phrase."""

    def __init__(self, index: Index, phrase: str) -> None:
        self._index = index
        self._pattern = compile_phrase(phrase)
        self.has_phrase = cache(self._test_passage)
        self.candidate_mask = np.ones(len(index.passages), bool)
        """True for the passages that hold all of the phrase's terms."""
        for term in set(index.analyzer.analyze(phrase)):
            has_term = np.zeros(len(index.passages), bool)
            has_term[index.lexicon.find_passages(term)] = True
            self.candidate_mask &= has_term

    def _test_passage(self, passage: int) -> bool:
        if not self.candidate_mask[passage]:
            return False
        (text,) = self._index.passages.select_texts(self._index.documents, np.array([passage]))
        return self._pattern.search(fold_text(text)) is not None


def _find_excluded_passages(index: Index, exclusion: str) -> np.ndarray:
    """Return the mask of the passages of the documents that hold a word in any inflection, or a phrase."""
    matcher = _PhraseMatcher(index, exclusion)
    passages = np.flatnonzero(matcher.candidate_mask)
    if len(exclusion.split()) > 1 or not index.analyzer.analyze(exclusion):
        passages = passages[np.fromiter(map(matcher.has_phrase, passages.tolist()), bool)]
    document_indices = index.scorer.document_indices
    return np.isin(document_indices, document_indices[passages], kind="table")


def _iterate_tiers(index: Index, phrases: tuple[str, ...], by_passage: bool) -> Iterator[_Tier]:
    """Yield the results that hold all phrases, then those that hold any, then all results."""
    matchers = [_PhraseMatcher(index, phrase) for phrase in phrases]
    document_indices = index.scorer.document_indices

    def has_any_phrase(passage: int) -> bool:
        return any(matcher.has_phrase(passage) for matcher in matchers)

    def has_all_phrases(passage: int) -> bool:
        document = document_indices[passage]
        scope = [passage] if by_passage else range(*np.searchsorted(document_indices, [document, document + 1]))
        return has_any_phrase(passage) and all(any(map(matcher.has_phrase, scope)) for matcher in matchers)

    if matchers:
        mask = reduce(np.logical_or, (matcher.candidate_mask for matcher in matchers))
        if len(matchers) > 1:
            document_sets = (document_indices[matcher.candidate_mask] for matcher in matchers)
            yield _Tier(mask & np.isin(document_indices, reduce(np.intersect1d, document_sets)), has_all_phrases)
        yield _Tier(mask, has_any_phrase)
    yield _Tier(np.ones(len(index.passages), bool), None)


def search_tiers(
    index: Index, retriever: Retriever, parsed: ParsedQuery, query: QueryBatch, k: int, *, by_passage: bool
) -> list[TopK]:
    """Return one query's results in tiers, best tier first. Tiers are disjoint, and hold at most k results in all."""
    is_allowed = np.ones(len(index.passages), bool)
    if retriever.allowed_passages is not None:
        is_allowed = np.isin(np.arange(len(is_allowed)), retriever.allowed_passages, kind="table")
    for exclusion in parsed.exclusions:
        is_allowed &= ~_find_excluded_passages(index, exclusion)

    tiers = []
    used_keys = np.empty(0, np.int64)
    for tier in _iterate_tiers(index, parsed.phrases, by_passage):
        tier_retriever = replace(retriever, allowed_passages=np.flatnonzero(is_allowed & tier.mask))
        (result,) = tier_retriever.search(query, k, by_passage=by_passage, accept=tier.accept)
        keys = result.indices if by_passage else index.scorer.document_indices[result.indices]
        new_rows = np.flatnonzero(~np.isin(keys, used_keys))[: k - len(used_keys)]
        tiers.append(select_rows(result, new_rows))
        used_keys = np.append(used_keys, keys[new_rows])
        if len(used_keys) == k:
            break
    return tiers


def stack_tiers(tiers: list[TopK]) -> TopK:
    """Concatenate tiers, and raise each one's positive scores above those of the next."""
    stacked = tiers[-1]
    for tier in reversed(tiers[:-1]):
        scores = tier.scores + stacked.scores.max(initial=0)
        stacked = TopK(np.append(tier.indices, stacked.indices), np.append(scores, stacked.scores))
    return stacked
