"""Every network's training step, as its `train` builds it, lowers for CUDA and TPU. That needs neither device."""

from functools import partial

import jax
import numpy as np
import pytest

from jaxnets import classification, clicks, language, matching, ranking, responses, search, seq2seq, training
from jaxnets.nn.choices import CELLS, RANKING_LOSSES
from jaxnets.training import trees
from jaxnets.training.job import LoopJob
from jaxnets.training.steps import run_train_steps

TEXTS = ["red fish swim", "blue birds sing", "red birds fly", "blue fish dive"] * 3
LABELS = [0, 1] * 6
PAIRS = [("red", "red", 1), ("red", "sky", 0)]
LOG = [{"session": 1, "query": "q", "document": rank, "rank": rank, "click": rank % 2} for rank in range(3)]
CLASSIFIERS = ("ngrams", "mlp", "rnn", "cnn")
CLICK_MODELS = ("gctr", "rctr", "dctr", "cascade", "pbm", "ubm", "dbn", "neural")
MATCHERS = ("knrm", "dssm", "cdssm", "drmm", "matchpyramid", "duet")
RESPONDERS = ("retrieve", "generate")
RUNS = {
    "fit": lambda: training.fit(lambda value, batch, key: value * batch, 0.0, np.ones(2)),
    "search": lambda: search.index(TEXTS),
    "numbers": lambda: classification.train((np.eye(12), LABELS)),
    "seq2seq": lambda: seq2seq.train([{"source": text, "target": text} for text in TEXTS]),
}
for cell in CELLS:
    RUNS[f"language-{cell}"] = lambda cell=cell: language.train(TEXTS * 20, cell=cell)
for name in CLASSIFIERS:
    RUNS[f"classification-{name}"] = lambda name=name: classification.train((TEXTS, LABELS), model=name)
for name in RESPONDERS:
    RUNS[f"responses-{name}"] = lambda name=name: responses.train([TEXTS], model=name)
for name in MATCHERS:
    RUNS[f"matching-{name}"] = lambda name=name: matching.train(PAIRS, model=name)
for name in RANKING_LOSSES:
    RUNS[f"ranking-{name}"] = lambda name=name: ranking.train((np.eye(12), LABELS, [1] * 12), loss=name)
for name in CLICK_MODELS:
    RUNS[f"clicks-{name}"] = lambda name=name: clicks.train(LOG, model=name)


class StepLowered(Exception):
    """Ends a run, with its exported step as the argument."""


def export_step(job):
    chunk = job.data.make_chunks(None)[0]
    step = jax.jit(partial(run_train_steps, job.objective, job.optimizer, job.data.take))
    arguments = (job.state_shapes, job.data.groups[chunk.group], chunk.rows, chunk.step_count, job._constants)
    raise StepLowered(jax.export.export(step, platforms=["cuda", "tpu"])(*arguments))


def make_zero_params(traced_init, seed):
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), traced_init.out_info)


@pytest.mark.filterwarnings("ignore::jaxnets.InputWarning")
@pytest.mark.parametrize("name", RUNS)
def test_step_lowers(name, monkeypatch):
    monkeypatch.setattr(LoopJob, "_compile_steps", export_step)
    monkeypatch.setattr(trees, "run_init", make_zero_params)
    with pytest.raises(StepLowered) as lowered:
        RUNS[name]()
    assert "stablehlo.while" in lowered.value.args[0].mlir_module()
