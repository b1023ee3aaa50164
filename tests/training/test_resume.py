import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaxnets import InputError
from jaxnets.embeddings import load, train

OPTIONS = {"dim": 8, "epochs": 4, "workers": 2}
KILLED_RUN = f"""
import signal, sys
from jaxnets.embeddings import train

def send_signal(report):
    if report.step == 4:
        signal.raise_signal(int(sys.argv[1]))

train("text.txt", output="model", checkpoint_every=float(sys.argv[2]), callback=send_signal, **{OPTIONS})
"""


@pytest.fixture(scope="module")
def uninterrupted(topics):
    return train(topics, **OPTIONS)


def interrupt_training(text, **options):
    def send_sigint(report):
        if report.step == 4:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="`resume=True`"):
        train(text, output="model", callback=send_sigint, **OPTIONS | options)


def resume_training(text, **options):
    """Return the steps that remained."""
    steps = []
    train(text, output="model", resume=True, callback=lambda report: steps.append(report.step), **OPTIONS | options)
    return steps


def assert_same_model(actual, expected):
    assert actual.vectors.tobytes() == expected.vectors.tobytes()
    assert actual.history == expected.history


def test_resuming_after_sigint_gives_the_uninterrupted_result(topics, uninterrupted):
    interrupt_training(topics)
    assert not Path("model").exists()
    assert resume_training(topics, workers=None)[0] == 5
    assert_same_model(load("model"), uninterrupted)
    assert list(Path().iterdir()) == [Path("model")]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("signal_number", "checkpoint_every", "first_step"), [(signal.SIGKILL, 0, 4), (signal.SIGTERM, 1000, 5)]
)
def test_resuming_after_a_kill_gives_the_uninterrupted_result(
    topics, uninterrupted, signal_number, checkpoint_every, first_step
):
    Path("text.txt").write_text("\n".join(topics))
    process = subprocess.run([sys.executable, "-c", KILLED_RUN, str(int(signal_number)), str(checkpoint_every)])
    assert process.returncode == -signal_number
    assert resume_training("text.txt")[0] == first_step
    assert_same_model(load("model"), uninterrupted)


def test_changes_are_refused_and_the_checkpoint_is_kept(topics):
    interrupt_training(topics)
    saved_bytes = Path("model.checkpoint").read_bytes()
    with pytest.raises(InputError, match="the text has changed"):
        resume_training(topics[::-1])
    with pytest.raises(InputError, match="`window` was 5, not 2"):
        resume_training(topics, window=2)
    with pytest.raises(InputError, match="`epochs` was 4, not"):
        resume_training(topics, epochs=None)
    with pytest.raises(InputError, match="unfinished run; pass `resume=True`"):
        train(topics, output="model", **OPTIONS)
    assert Path("model.checkpoint").read_bytes() == saved_bytes


def test_changed_base_model_is_refused(topics, uninterrupted):
    interrupt_training(topics, from_=uninterrupted)
    with pytest.raises(InputError, match="model has changed"):
        resume_training(topics, from_=uninterrupted.from_arrays(uninterrupted.words, 2 * uninterrupted.vectors))


def test_resuming_without_a_checkpoint_starts_from_the_beginning(topics, uninterrupted):
    assert resume_training(topics)[0] == 1
    assert_same_model(load("model"), uninterrupted)
