"""The evaluation of a TREC run against relevance judgements."""

import os
from collections.abc import Mapping

from jaxnets.data.formats.trec import Qrels, Run, align_query_ids, rank_documents, read_qrels, read_run
from jaxnets.errors import InputError, quote_excerpt, warn_input
from jaxnets.metrics.measures import JudgedRanking
from jaxnets.metrics.options import RunEvaluationOptions
from jaxnets.metrics.ranking import Evaluation, evaluate_rankings
from jaxnets.options import accept_options
from jaxnets.outputs import StrPath

_TREC_RULES = ("ties go to the greater id", "a judged query that the run lacks, or with nothing relevant, scores 0")


def _check_query_overlap(run: Run, qrels: Qrels, run_name: str) -> None:
    """Warn of queries that only one side has, or raise `InputError` if they are most of both sides."""
    missing_ids = qrels.keys() - run.keys()
    unjudged_ids = run.keys() - qrels.keys()
    if len(missing_ids) > len(qrels) / 2 and len(unjudged_ids) > len(run) / 2:
        judged_count = len(run) - len(unjudged_ids)
        subject = f"only {judged_count:,} of the {len(run):,} queries" if judged_count else "no query"
        raise InputError(
            f"{subject} of {run_name} {'are' if judged_count > 1 else 'is'} judged, and it lacks {len(missing_ids):,} "
            f"of {len(qrels):,} judged queries, so the query ids do not match: it has ids like "
            f"{quote_excerpt(min(unjudged_ids))}, and the qrels like {quote_excerpt(min(missing_ids))}"
        )
    if missing_ids:
        warn_input(f"{run_name} lacks {len(missing_ids):,} of {len(qrels):,} judged queries, which score 0")
    if unjudged_ids:
        warn_input(f"{len(unjudged_ids):,} queries of {run_name} have no judgements, and are left out")


def _warn_of_identical_ids(rankings: Mapping[str, JudgedRanking], run_name: str) -> None:
    """Warn if most queries retrieve themselves first. A few can by coincidence, where both sides have numeric ids."""
    self_match_count = sum(
        ranking.document_ids[:1] == [query_id] and ranking.grades.get(query_id, 0) <= 0
        for query_id, ranking in rankings.items()
    )
    if self_match_count > len(rankings) / 2:
        warn_input(
            f"for {self_match_count:,} of {len(rankings):,} queries, {run_name} ranks first the document that has the "
            "query's own id, which counts as not relevant; `ignore_identical_ids=True` drops it, as BEIR does"
        )


@accept_options(RunEvaluationOptions, positional=("measures",))
def evaluate_run(run: StrPath | Run, qrels: StrPath | Qrels, options: RunEvaluationOptions) -> Evaluation:
    """Evaluate a run on every judged query, with the conventions of `trec_eval -c`.

    >>> evaluate_run({"q": {"a": 2.0, "b": 1.0}}, {"q": {"b": 1}}, "RR").by_query
    {'RR': {'q': 0.5}}

    Args:
        run: A path, a data frame, or `{query_id: {document_id: score}}`.
        qrels: A path, a data frame, or `{query_id: {document_id: grade}}`.
        options: The keywords of `RunEvaluationOptions`. `measures` may also be passed by position.

    Returns:
        Each measure's value on each judged query.

    Raises:
        InputError: If the run lacks most judged queries and most of its own are unjudged.
    """
    run_name = os.fspath(run) if isinstance(run, str | os.PathLike) else "the run"
    grades_by_query = read_qrels(qrels, options.encoding)
    if not grades_by_query:
        raise InputError("`qrels` holds no judgements")
    scores_by_query = align_query_ids(read_run(run, options.encoding), grades_by_query)
    _check_query_overlap(scores_by_query, grades_by_query, run_name)

    rankings = {}
    for query_id, grades in grades_by_query.items():
        document_ids = rank_documents(scores_by_query.get(query_id, {}))
        if options.ignore_identical_ids:
            document_ids = [id for id in document_ids if id != query_id]
        rankings[query_id] = JudgedRanking(document_ids, grades)
    _warn_of_identical_ids(rankings, run_name)

    rules = list(_TREC_RULES)
    if options.ignore_identical_ids:
        rules.append("a document that has its query's id is dropped")
    return evaluate_rankings(rankings, options.measures, gain="linear", rules=rules)
