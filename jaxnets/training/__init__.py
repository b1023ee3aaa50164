"""The training loop that every network shares, and that a user's own can use. Each name is imported on first use."""

lazy from jaxnets.training.architectures import (
    Architecture,
    bind_loss,
    get_architecture_name,
    resolve_architecture,
    select_config_fields,
)
lazy from jaxnets.training.batches import (
    MAX_BATCH_TOKENS,
    Bucket,
    Dataset,
    Examples,
    IndexedDataset,
    Stream,
    TokenExamples,
    by_width,
    round_up_to_power_of_two,
)
lazy from jaxnets.training.checkpoint import History, RunFingerprint, compute_digest
lazy from jaxnets.training.cluster import join
lazy from jaxnets.training.device import float32_precision, get_device_info
lazy from jaxnets.training.driver import BaseRun, Callback, Job, Report
lazy from jaxnets.training.inference import map_batches, map_buckets
lazy from jaxnets.training.job import ValidationMetric
lazy from jaxnets.training.loop import Fitted, fit
lazy from jaxnets.training.model import TrainedModel, array_field
lazy from jaxnets.training.optimizers import make_optimizer, make_schedule
lazy from jaxnets.training.options import Hyperparameters, LoopOptions, RunOptions
lazy from jaxnets.training.progress import Progress
lazy from jaxnets.training.run import Run, describe_validation
lazy from jaxnets.training.splitting import VALIDATION_FRACTION, hold_out, hold_out_queries
lazy from jaxnets.training.steps import Objective, TrainState, init_state, run_epochs, train_step
lazy from jaxnets.training.trees import count_params, flatten_params, get_param_shapes, init_params, unflatten_params

__all__ = [
    "MAX_BATCH_TOKENS",
    "VALIDATION_FRACTION",
    "Architecture",
    "BaseRun",
    "Bucket",
    "Callback",
    "Dataset",
    "Examples",
    "Fitted",
    "History",
    "Hyperparameters",
    "IndexedDataset",
    "Job",
    "LoopOptions",
    "Objective",
    "Progress",
    "Report",
    "Run",
    "RunFingerprint",
    "RunOptions",
    "Stream",
    "TokenExamples",
    "TrainState",
    "TrainedModel",
    "ValidationMetric",
    "array_field",
    "bind_loss",
    "by_width",
    "compute_digest",
    "count_params",
    "describe_validation",
    "fit",
    "flatten_params",
    "float32_precision",
    "get_architecture_name",
    "get_device_info",
    "get_param_shapes",
    "hold_out",
    "hold_out_queries",
    "init_params",
    "init_state",
    "join",
    "make_optimizer",
    "make_schedule",
    "map_batches",
    "map_buckets",
    "resolve_architecture",
    "round_up_to_power_of_two",
    "run_epochs",
    "select_config_fields",
    "train_step",
    "unflatten_params",
]
