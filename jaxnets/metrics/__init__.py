"""Evaluation metrics for ranking, classification, regression and text generation. Nothing here imports JAX."""

lazy from jaxnets.metrics.classification import (
    ClassReport,
    ClassScore,
    MultilabelReport,
    compute_auc,
    evaluate_classes,
    evaluate_multilabel,
)
lazy from jaxnets.metrics.correlation import compute_pearson, compute_spearman
lazy from jaxnets.metrics.generation import (
    GenerationReport,
    compute_distinct_n,
    compute_perplexity,
    evaluate_generation,
)
lazy from jaxnets.metrics.lists import RankingLists
lazy from jaxnets.metrics.options import LIST_MEASURES, RUN_MEASURES
lazy from jaxnets.metrics.ranking import Evaluation, compare_evaluations
lazy from jaxnets.metrics.regression import RegressionReport, evaluate_regression
lazy from jaxnets.metrics.result import Result
lazy from jaxnets.metrics.runs import evaluate_run
lazy from jaxnets.metrics.significance import Comparison, Interval, compare_paired

__all__ = [
    "LIST_MEASURES",
    "RUN_MEASURES",
    "ClassReport",
    "ClassScore",
    "Comparison",
    "Evaluation",
    "GenerationReport",
    "Interval",
    "MultilabelReport",
    "RankingLists",
    "RegressionReport",
    "Result",
    "compare_evaluations",
    "compare_paired",
    "compute_auc",
    "compute_distinct_n",
    "compute_pearson",
    "compute_perplexity",
    "compute_spearman",
    "evaluate_classes",
    "evaluate_generation",
    "evaluate_multilabel",
    "evaluate_regression",
    "evaluate_run",
]
