"""PBM, UBM and DBN by 50 rounds of expectation-maximisation, with PyClick's prior of one success in two trials.

Usage: em_peer.py MODEL TRAIN [TEST], which prints the conditional perplexity of TEST.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

ROUND_COUNT = 50
CONTINUATION = "continuation"
SATISFACTION = "satisfaction"

type Rates = dict[Hashable, float]
type Statistic = tuple[Hashable, float, float]
"""A rate's key, with its expected numbers of successes and of trials."""


class Page(NamedTuple):
    pairs: list[tuple[str, str]]
    clicks: list[bool]


def read_pages(path: str) -> list[Page]:
    """Read a log in which each page's clicks follow it."""
    pages = []
    query = ""
    for line in Path(path).read_text().splitlines():
        _, _, record_type, name, *fields = line.split("\t")
        if record_type == "Q":
            query = name
            documents = fields[1:]
            pages.append(Page([(query, document) for document in documents], [False] * len(documents)))
        else:
            pages[-1].clicks[pages[-1].pairs.index((query, name))] = True
    return pages


def iterate_examination_keys(model: str, clicks: list[bool]) -> Iterator[Hashable]:
    last_click = -1
    for rank, is_clicked in enumerate(clicks):
        yield rank if model == "pbm" else (rank, last_click)
        if is_clicked:
            last_click = rank


def compute_position_statistics(model: str, rates: Rates, page: Page) -> Iterator[Statistic]:
    for pair, is_clicked, key in zip(*page, iterate_examination_keys(model, page.clicks), strict=True):
        attraction = rates[pair]
        examination = rates[key]
        skip_probability = 1 - attraction * examination
        yield pair, 1 if is_clicked else attraction * (1 - examination) / skip_probability, 1
        yield key, 1 if is_clicked else examination * (1 - attraction) / skip_probability, 1


def compute_dbn_statistics(rates: Rates, page: Page) -> Iterator[Statistic]:
    pairs, clicks = page
    continuation = rates[CONTINUATION]
    last_click = max((rank for rank, is_clicked in enumerate(clicks) if is_clicked), default=-1)
    no_click_from = [1.0] * (len(pairs) + 1)  # P(no click from this rank down | it is examined)
    for rank in range(len(pairs) - 1, last_click, -1):
        no_click_from[rank] = (1 - rates[pairs[rank]]) * (1 - continuation + continuation * no_click_from[rank + 1])
    examination = 1.0
    for rank, (pair, is_clicked) in enumerate(zip(pairs, clicks, strict=True)):
        yield pair, 1 if is_clicked else (1 - examination) * rates[pair], 1
        no_later_click = 1 - continuation + continuation * no_click_from[rank + 1]
        if is_clicked:
            prior = rates[pair, SATISFACTION]
            satisfaction = prior / (prior + (1 - prior) * no_later_click) if rank == last_click else 0
            yield (pair, SATISFACTION), satisfaction, 1
            examination = 1 - satisfaction
        next_examination = 1.0
        if rank >= last_click:
            next_examination = examination * continuation * no_click_from[rank + 1] / no_later_click
        if rank + 1 < len(pairs):
            yield CONTINUATION, next_examination, examination
        examination = next_examination


def compute_likelihoods(model: str, rates: Rates, page: Page) -> Iterator[float]:
    """Yield the probability of each click or skip, given the clicks above it."""
    dbn_examination = 1.0
    for pair, is_clicked, key in zip(*page, iterate_examination_keys(model, page.clicks), strict=True):
        probability = rates[pair] * (dbn_examination if model == "dbn" else rates[key])
        yield probability if is_clicked else 1 - probability
        if is_clicked:
            dbn_examination = rates[CONTINUATION] * (1 - rates[pair, SATISFACTION])
        else:
            dbn_examination = rates[CONTINUATION] * (dbn_examination - probability) / (1 - probability)


def fit_rates(model: str, pages: list[Page]) -> Rates:
    rates = defaultdict(lambda: 0.5)
    for _ in range(ROUND_COUNT):
        totals = defaultdict(lambda: [1, 2])
        for page in pages:
            statistics = (
                compute_dbn_statistics(rates, page)
                if model == "dbn"
                else compute_position_statistics(model, rates, page)
            )
            for key, successes, trials in statistics:
                total = totals[key]
                total[0] += successes
                total[1] += trials
        rates.update((key, successes / trials) for key, (successes, trials) in totals.items())
    return rates


def main(model: str, training_path: str, test_path: str | None = None) -> None:
    rates = fit_rates(model, read_pages(training_path))
    if test_path is not None:
        by_rank = zip(*(compute_likelihoods(model, rates, page) for page in read_pages(test_path)), strict=True)
        print(fmean(math.exp(-fmean(map(math.log, likelihoods))) for likelihoods in by_rank))


if __name__ == "__main__":
    main(*sys.argv[1:])
