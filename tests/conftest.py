import gc
import os
import shlex
import signal

import jax
import pytest
from corpus_makers import make_topic_lines
from jax._src import compiler

import jaxnets
from jaxnets.cli import run
from jaxnets.training import compilation

COMPILER_OPTIONS = {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}

gc.set_threshold(1_000_000)  # tracing makes many objects and little garbage
jax.config.update("jax_traceback_in_locations_limit", 0)  # recording pytest's deep stack slows lowering
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "float32")  # a GPU would round to TF32
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore Ctrl-C


def set_jax_options(**values):
    for name, value in values.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)  # so that a subprocess gives the same bits


def set_optimizations(is_enabled):
    level = "UNKNOWN" if is_enabled else "O0"
    set_jax_options(jax_disable_most_optimizations=not is_enabled, jax_optimization_level=level)


set_optimizations(False)  # compilation dominates the tests' time


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """A cache that lasts for the run, unless the environment names a directory."""
    directory = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(tmp_path_factory.mktemp("compiled"))
    set_jax_options(jax_compilation_cache_dir=directory, jax_persistent_cache_min_compile_time_secs=0.03)


@pytest.fixture(scope="session", autouse=True)
def fast_compilation():
    """Give the unoptimised programs `COMPILER_OPTIONS`, which JAX has no setting for."""
    get_compile_options = compiler.get_compile_options

    def get_options_with_preset(*arguments, env_options_overrides=None, **keywords):
        overrides = env_options_overrides or {}
        if jax.config.read("jax_disable_most_optimizations") and jax.default_backend() == "cpu":
            overrides = COMPILER_OPTIONS | overrides
        return get_compile_options(*arguments, env_options_overrides=overrides, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiler, "get_compile_options", get_options_with_preset)
        yield


@pytest.fixture(scope="session", autouse=True)
def optimised_long_runs():
    """Optimise the programs whose steps outlast their compilation, as for users."""
    choose_options = compilation.choose_compiler_options
    optimised_options = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            compilation, "choose_compiler_options", lambda *arguments: choose_options(*arguments) or optimised_options
        )
        yield


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "true")  # restored after a test, since `bench` disables it


@pytest.fixture
def xla_optimizations(monkeypatch):
    """Compile as for a long run. Functions that were already compiled without optimisations are dropped."""
    monkeypatch.setattr(compilation, "_BREAK_EVEN_ELEMENTS_PER_OPERATION", 0)
    set_optimizations(True)
    jax.clear_caches()
    yield
    set_optimizations(False)
    jax.clear_caches()


@pytest.fixture
def basic_optimizations(monkeypatch):
    """Compile new programs at level 1, for tests whose word-vector steps outlast their compilation."""
    monkeypatch.setitem(COMPILER_OPTIONS, "xla_backend_optimization_level", 1)


@pytest.fixture
def run_cli(capsys):
    def run_and_capture(arguments, status=0):
        actual_status = run(shlex.split(arguments))
        captured = capsys.readouterr()
        assert actual_status == status, captured.err
        return captured

    return run_and_capture


@pytest.fixture(scope="session")
def topics():
    return make_topic_lines(3000)


@pytest.fixture(scope="session")
def word_vectors(topics):
    return jaxnets.embeddings.train(topics, dim=16, epochs=5)
