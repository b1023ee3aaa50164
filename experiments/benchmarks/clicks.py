"""The click models beside expectation-maximisation, on real relevance labels, and as labels for a ranker.

.venv/bin/python experiments/benchmarks/clicks.py DATA [PART...]
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import JAXNETS, WORK_DIRECTORY, Context, Measurement, Part, run_benchmark, time_process
from ranking import MQ2008_FOLD_COUNT, prepare_mq2008_fold

from jaxnets import InputWarning, clicks, ranking
from jaxnets.clicks.options import CLICK_MODELS
from jaxnets.clicks.propensities import compute_click_labels
from jaxnets.data.formats.yandex import ClickedPages
from jaxnets.data.ragged import RaggedArray
from jaxnets.metrics import RankingLists, compare_paired

EM_MODELS = ("pbm", "ubm", "dbn")
PAGE_COUNT = 1_000_000
QUERY_COUNT = 100_000
CANDIDATE_COUNT = 15
PAGE_SIZE = 10
EM_SAMPLE_SIZE = 2000
GRAPHCM_FILES = {"train": "train", "valid": "valid", "test": "test", "labelled": "human_label_for_GraphCM"}
PAGES_PER_QUERY = 50
LOGGER_QUERY_COUNT = 20
RANDOMIZATION_BY_POLICY = {"fixed": 0.0, "nearly fixed": 0.1, "randomized": 1.0}
OPTIONS_BY_METHOD = {"raw clicks": {"propensities": "none"}, "weighting": {}, "two towers": {"click_model": "pbm"}}


def split_yandex_sample(context: Context) -> tuple[clicks.Log, clicks.Log]:
    """Return the first three quarters of the pages, and the last."""
    log = clicks.read_log(context.data_directory / "clicks/yandex-wscd-sample/log.tsv")
    is_training = np.arange(len(log)) < len(log) * 3 // 4
    return log.take(is_training), log.take(~is_training)


def measure_perplexity(context: Context) -> Iterator[Measurement]:
    """Score every model on the held-out pages of Yandex's sample."""
    training_log, test_log = split_yandex_sample(context)
    for model in CLICK_MODELS:
        perplexity = clicks.train(training_log, model=model).evaluate(test_log).perplexity
        yield Measurement("Yandex", model, result={"perplexity": round(perplexity, 4)})


def measure_em_perplexity(context: Context) -> Iterator[Measurement]:
    """Score expectation-maximisation on the same pages."""
    paths = [WORK_DIRECTORY / "yandex.train", WORK_DIRECTORY / "yandex.test"]
    for log, path in zip(split_yandex_sample(context), paths, strict=True):
        log.save(path)
    for model in EM_MODELS:
        output = time_process(*context.get_peer_command("em"), model, *paths).output
        yield Measurement("Yandex", f"{model} by EM", result={"perplexity": round(float(output), 4)})


def generate_large_log() -> clicks.Log:
    """Generate queries of skewed frequency, each with 15 documents of which a page shows 10, under a PBM."""
    rng = np.random.default_rng(0)
    repeated_queries = QUERY_COUNT * rng.random(PAGE_COUNT - QUERY_COUNT) ** 3
    queries = rng.permutation(np.append(np.arange(QUERY_COUNT), repeated_queries)).astype(np.int32)
    sort_keys = np.arange(CANDIDATE_COUNT) + 4 * rng.normal(size=(PAGE_COUNT, CANDIDATE_COUNT))
    documents = (CANDIDATE_COUNT * queries[:, None] + np.argsort(sort_keys)[:, :PAGE_SIZE]).astype(np.int32)
    attraction = rng.beta(1, 2, CANDIDATE_COUNT * QUERY_COUNT)
    is_clicked = rng.random(documents.shape) < attraction[documents] / np.arange(1, PAGE_SIZE + 1) ** 0.7
    pages = ClickedPages(
        query_names=list(map(str, range(QUERY_COUNT))),
        document_names=list(map(str, range(len(attraction)))),
        sessions=np.arange(PAGE_COUNT),
        queries=queries,
        documents=RaggedArray(documents.ravel(), np.full(PAGE_COUNT, PAGE_SIZE)),
        click_counts=is_clicked.ravel().astype(np.int32),
        unshown_clicks=0,
    )
    return clicks.Log.from_pages(pages)


def measure_speed(context: Context) -> Iterator[Measurement]:
    """Time the default model on a million pages. EM's time is extrapolated from a sample."""
    log_path = WORK_DIRECTORY / "million.log"
    sample_path = WORK_DIRECTORY / "sample.log"
    if not log_path.exists():
        log = generate_large_log()
        log.take(np.arange(EM_SAMPLE_SIZE)).save(sample_path)
        log.save(log_path)
    task = "a million pages, ubm"
    result = time_process(JAXNETS, "clicks", "train", log_path, "-o", WORK_DIRECTORY / "clicks", "-q")
    yield Measurement(task, "jaxnets", result.seconds, f"{result.megabytes:,} MB")
    sample_seconds = time_process(*context.get_peer_command("em"), "ubm", sample_path).seconds
    yield Measurement(task, "EM, extrapolated", sample_seconds * PAGE_COUNT / EM_SAMPLE_SIZE, "")


class GraphCMPage(NamedTuple):
    """A line of GraphCM's demo logs. Only the labelled file has `grades`."""

    query: str
    documents: list[int]
    clicks: list[int]
    grades: list[int]


def read_graphcm_pages(path: Path) -> list[GraphCMPage]:
    """Read lines of session, query, documents, verticals, clicks and optionally grades."""
    pages = []
    for line in path.read_text().splitlines():
        _, query, documents, _, page_clicks, *grades = line.split("\t")
        pages.append(
            GraphCMPage(query, json.loads(documents), json.loads(page_clicks), json.loads("".join(grades) or "[]"))
        )
    return pages


def convert_graphcm_pages(pages: list[GraphCMPage]) -> clicks.Log:
    """Return a log with a session for each page."""
    return clicks.read_log(
        [
            {"session": index, "query_id": page.query, "document": document, "rank": rank, "click": click}
            for index, page in enumerate(pages)
            for rank, (document, click) in enumerate(zip(page.documents, page.clicks, strict=True))
        ]
    )


def compute_reranked_ndcg(pages: list[GraphCMPage], relevance: dict[tuple[str, str], float]) -> dict[str, float]:
    """Rerank each labelled page by `relevance`. Ties keep the logged order."""
    values = np.array([relevance.get((page.query, str(document)), 0) for page in pages for document in page.documents])
    page_indices = np.repeat(np.arange(len(pages)), [len(page.documents) for page in pages])
    scores = -np.argsort(np.argsort(-values, stable=True))
    lists = RankingLists(
        list(map(str, range(len(pages)))), page_indices, np.concatenate([page.grades for page in pages])
    )
    return {f"nDCG@{k}": round(lists.compute_ndcg(scores, k), 4) for k in (1, 3, 10)}


def measure_graphcm(context: Context) -> Iterator[Measurement]:
    """Score each model's click prediction on the test pages, and its relevance against the human labels."""
    directory = context.data_directory / "clicks/graphcm-demo"
    pages = {
        split: read_graphcm_pages(directory / f"{stem}_per_query_quid.txt") for split, stem in GRAPHCM_FILES.items()
    }
    training_log = convert_graphcm_pages(pages["train"])
    test_log = convert_graphcm_pages(pages["test"])
    full_log = convert_graphcm_pages([*pages["train"], *pages["valid"], *pages["test"]])
    yield Measurement("relevance", "the logged order", result=compute_reranked_ndcg(pages["labelled"], {}))
    click_rates = compute_click_labels(full_log, np.ones(len(full_log.clicks)))
    relevance = dict(zip(full_log.pairs.list_names(), click_rates, strict=True))
    yield Measurement("relevance", "raw click rate", result=compute_reranked_ndcg(pages["labelled"], relevance))
    for name in CLICK_MODELS:
        result = {}
        if name not in ("gctr", "rctr"):
            by_query = clicks.train(full_log, model=name).relevance()
            relevance = {(query, document): value for query in by_query for document, value in by_query[query].items()}
            result = compute_reranked_ndcg(pages["labelled"], relevance)
        perplexity = clicks.train(training_log, model=name).evaluate(test_log).perplexity
        yield Measurement("relevance", name, result=result | {"perplexity": round(perplexity, 4)})


def group_by_query(rows: ranking.Rows, values: np.ndarray) -> dict[str, dict]:
    """Return `{query: {document: value}}`."""
    table = defaultdict(dict)
    for (query, document), value in zip(rows.list_ids(), values.tolist(), strict=True):
        table[query][document] = value
    return table


def compute_logger_scores(rows: ranking.Rows, logger: str, fold: int) -> np.ndarray:
    """Score by one random projection of the features, or by a linear ranker of a few labelled queries."""
    if logger == "weak":
        return rows.features @ np.random.default_rng(fold).normal(size=rows.features.shape[1])
    labelled_rows = rows.take(np.flatnonzero(rows.lists.query_indices < LOGGER_QUERY_COUNT))
    return ranking.train(labelled_rows, model="linear", seed=fold).predict(rows)


def describe_users(context: Context, users: str) -> dict[str, Any]:
    """Return the arguments of `clicks.simulate` for a kind of user."""
    if users == "DBN":
        return {"model": clicks.train(split_yandex_sample(context)[0], model="dbn")}
    return {"propensities": [1]} if users == "unbiased" else {}


def measure_debiasing(context: Context, logger: str, policy: str, users: str = "PBM") -> Iterator[Measurement]:
    """Train rankers on simulated clicks on MQ2008, and compare their test nDCG@10 with that of raw clicks."""
    user_options = describe_users(context, users)
    ndcgs = defaultdict(list)
    for fold in range(MQ2008_FOLD_COUNT):
        paths = prepare_mq2008_fold(context.data_directory, fold)
        rows = ranking.read_rows(paths.train)
        test_rows = ranking.read_rows(paths.test)
        run = group_by_query(rows, compute_logger_scores(rows, logger, fold))
        qrels = group_by_query(rows, rows.lists.labels.astype(int))
        unlabelled_rows = replace(rows, lists=replace(rows.lists, labels=np.zeros(len(rows))))
        page_count = PAGES_PER_QUERY * len(run)
        randomization = RANDOMIZATION_BY_POLICY[policy]
        log = clicks.simulate(run, qrels, pages=page_count, randomization=randomization, seed=fold, **user_options)
        for method, options in OPTIONS_BY_METHOD.items():
            ranker = ranking.train(unlabelled_rows, clicks=log, seed=fold, **options)
            ndcgs[method].extend(test_rows.lists.compute_ndcg_by_query(ranker.predict(test_rows)))

    for method, values in ndcgs.items():
        comparison = compare_paired(np.array(values), np.array(ndcgs["raw clicks"]))
        result = {"nDCG@10": round(float(np.mean(values)), 4), "low": comparison.low, "high": comparison.high}
        yield Measurement(f"{logger} ranker, {policy}, {users} users", method, result=result)


if __name__ == "__main__":
    warnings.simplefilter("ignore", InputWarning)
    parts: dict[str, Part] = {
        "yandex": measure_perplexity,
        "yandex_em": measure_em_perplexity,
        "million": measure_speed,
        "graphcm": measure_graphcm,
        "dbn_users": partial(measure_debiasing, logger="weak", policy="randomized", users="DBN"),
        "unbiased_users": partial(measure_debiasing, logger="strong", policy="nearly fixed", users="unbiased"),
    }
    for logger, policy in product(("weak", "strong"), RANDOMIZATION_BY_POLICY):
        parts[f"{logger}_{policy.replace(' ', '_')}"] = partial(measure_debiasing, logger=logger, policy=policy)
    run_benchmark("clicks", __doc__, parts, ["numpy"])
