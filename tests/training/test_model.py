import copy
import signal
import stat
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization, struct

from jaxnets import InputError
from jaxnets.nn import mlp
from jaxnets.options import option
from jaxnets.training import (
    Examples,
    LoopOptions,
    Run,
    TrainedModel,
    array_field,
    bind_loss,
    device,
    resolve_architecture,
)


@dataclass(frozen=True)
class LinearConfig:
    sizes: tuple[int, ...]
    scale: float = 1.0
    link: Callable = jnp.tanh


def apply_linear(params, inputs, *, config, mask=None, key=None):
    return config.link(config.scale * inputs @ params)


LINEAR = SimpleNamespace(
    Config=LinearConfig,
    init=lambda key, config: jax.random.normal(key, config.sizes),
    apply=apply_linear,
    loss=lambda params, inputs, targets, **keywords: ((apply_linear(params, inputs, **keywords) - targets) ** 2).sum(1),
)


class Regressor(TrainedModel):
    KIND = "test regressor"
    architectures = {"mlp": "jaxnets.nn.mlp"}  # noqa: RUF012

    mean: np.ndarray
    offset: jax.Array = array_field()

    def encode(self, data):
        return np.asarray(data, np.float32)

    def apply(self, params, inputs):
        return self.architecture.apply(params, inputs - self.mean[None], config=self.config) + self.offset


@dataclass(frozen=True, kw_only=True)
class RegressorOptions(LoopOptions):
    scale: float | None = option(None, "a field of the config")


INPUTS = np.arange(8, dtype=np.float32).reshape(4, 2) / 8


def train(model="mlp", input_paths=(), defaults=None, **keywords):
    run = Run(RegressorOptions(**keywords), input_paths)
    architecture = resolve_architecture(model, Regressor.architectures)
    defaults = {"epochs": 3, "scale": 1.0} | (defaults or {})
    hyperparameters = run.apply_defaults(epochs=defaults["epochs"], batch_size=2, learning_rate=0.1)
    config = run.build_config(architecture.Config, defaults, sizes=[2, 1])
    params = run.init_params(architecture.init, config, name="test", activation_count=0, hint="")
    return run.fit(
        bind_loss(architecture.loss, config),
        params,
        Examples((INPUTS, INPUTS[:, :1]), batch_size=hyperparameters.batch_size),
        build_model=partial(
            Regressor, architecture=architecture, config=config, mean=INPUTS.mean(0), offset=np.ones((), np.float32)
        ),
        config=config,
    )


def interrupt(report):
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def regressor():
    return train()


def test_model_passes_through_transformations(regressor):
    trace_count = 0

    @jax.jit
    def predict(model):
        nonlocal trace_count
        trace_count += 1
        return model.apply(model.params, INPUTS).sum()

    assert isinstance(regressor, struct.PyTreeNode)
    assert predict(regressor) == pytest.approx(regressor.apply(regressor.params, INPUTS).sum())
    assert predict(regressor.replace(offset=regressor.offset + 1)) == pytest.approx(predict(regressor) + 4)
    assert trace_count == 1
    assert predict(regressor.replace(mean=regressor.mean + 1)) != predict(regressor)
    gradient = jax.grad(predict)(regressor)
    assert gradient.offset == 4
    assert gradient.mean is regressor.mean


def test_apply_lowers_at_full_precision():
    model = train(LINEAR)
    with jax.default_matmul_precision(None):
        assert "HIGHEST" in jax.jit(model.apply).lower(model.params, INPUTS).as_text()


def test_model_round_trips(regressor):
    regressor.save("model")
    zeroed = jax.tree.map(np.zeros_like, regressor)
    copies = [
        Regressor.load("model"),
        copy.deepcopy(regressor),  # by the protocol of pickle
        serialization.from_bytes(zeroed, serialization.to_bytes(regressor)),
    ]
    for model in copies:
        assert model.architecture is mlp
        assert (model.config, model.settings, model.history) == (
            regressor.config,
            regressor.settings,
            regressor.history,
        )
        np.testing.assert_array_equal(model.apply(model.params, INPUTS), regressor.apply(regressor.params, INPUTS))


def test_user_architecture_is_passed_again_to_load():
    model = train(LINEAR, output="model", scale=2.0, precision="bfloat16")
    with pytest.raises(InputError, match=r"not built in.*architecture="):
        Regressor.load("model")
    with pytest.raises(InputError, match="`architecture` does not match"):
        Regressor.load("model", architecture=mlp)
    loaded = Regressor.load("model", architecture=LINEAR)
    assert loaded.config == LinearConfig((2, 1), scale=2.0)
    np.testing.assert_array_equal(loaded.params, model.params)


def test_config_that_cannot_be_stored_is_refused_before_training():
    with pytest.raises(InputError, match="field link can't be stored"):
        train(LINEAR, output="model", defaults={"link": jnp.sin}, callback=lambda report: pytest.fail("it trained"))


@pytest.mark.parametrize(("model", "message"), [("other", "`model` must be one of mlp"), (np, "has no Config")])
def test_bad_architecture_is_named(model, message):
    with pytest.raises(InputError, match=message):
        train(model)


def test_resumed_run_keeps_the_defaults_that_it_started_with():
    with pytest.raises(KeyboardInterrupt):
        train(LINEAR, output="model", callback=interrupt)
    with pytest.raises(InputError, match=r"`scale` was 1\.0, not 3\.0"):
        train(LINEAR, output="model", resume=True, scale=3.0)
    model = train(LINEAR, output="model", resume=True, defaults={"epochs": 9, "scale": 3.0})
    assert model.history == train(LINEAR).history


def test_outputs_are_no_more_readable_than_the_inputs():
    Path("private").touch(0o600)
    with pytest.raises(KeyboardInterrupt):
        train(input_paths=["private"], output="model", callback=interrupt)
    assert stat.S_IMODE(Path("model.checkpoint").stat().st_mode) == 0o600
    train(input_paths=["private"], output="model", resume=True).save("copy")
    assert stat.S_IMODE(Path("model").stat().st_mode) == 0o600
    assert stat.S_IMODE(Path("copy").stat().st_mode) == 0o600


class FullStream:
    def isatty(self):
        return False

    def write(self, text):
        raise OSError(28, "No space left on device")


def make_closed_stream():
    with Path("log").open("w") as stream:
        return stream


@pytest.mark.parametrize("make_stream", [FullStream, make_closed_stream, lambda: None], ids=["full", "closed", "none"])
def test_failing_standard_error_does_not_lose_the_model(make_stream, monkeypatch, regressor):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", make_stream())
        train(output="model", progress=True)
    assert Regressor.load("model").history == regressor.history


@pytest.mark.parametrize(("flags", "expected"), [("avx2 f16c", "float32"), ("avx2 avx512_bf16", "bfloat16")])
def test_default_precision_follows_the_cpu(flags, expected, monkeypatch):
    Path("cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr(device, "_CPU_INFO_PATH", Path("cpuinfo"))
    with jax.default_device(jax.devices("cpu")[0]):
        assert Run(LoopOptions()).apply_defaults(epochs=1, batch_size=1, learning_rate=1).precision == expected
