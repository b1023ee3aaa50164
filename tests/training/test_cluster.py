import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import psutil
import pytest

from jaxnets import InputWarning, embeddings, ranking
from jaxnets.training import cluster

STABLE_OPTIONS = {"dim": 16, "epochs": 5, "learning_rate": 0.02}  # a higher rate amplifies rounding differences
FOUR_DEVICE_SCRIPT = f"""
import jax
from jaxnets import embeddings, ranking
assert jax.device_count() == 4
embeddings.train("text.txt", workers=4, output="words", **{STABLE_OPTIONS})
ranking.train("rows.txt", epochs=3, batch_size=6, output="ranker")
"""
KILLED_WORKER_SCRIPT = """
import signal
from jaxnets import cli
from jaxnets.training.driver import BaseRun

def kill_in_fourth_step(run, job, step, metrics, history):
    if step == 4:
        signal.raise_signal(signal.SIGKILL)

BaseRun._record_metrics = kill_in_fourth_step
cli.main()
"""
IDLE_WORKER_SCRIPT = """
import sys, jax
from jaxnets.training import cluster
cluster.join(2, int(sys.argv[-1]), sys.argv[-3])
print(jax.config.values["jax_cuda_visible_devices"], flush=True)
sys.stdin.read()
"""
JAXNETS = [sys.executable, "-m", "jaxnets"]
CPU_ENVIRONMENT = {"JAX_PLATFORMS": "cpu"}
TIMEOUT_SECONDS = 120


@pytest.fixture(autouse=True)
def input_files(topics, empty_directory):
    Path("text.txt").write_text("\n".join(topics))
    features = np.random.default_rng(0).normal(size=(200, 2))
    lines = [f"{int(a > b)} qid:{index // 5} 1:{a} 2:{b}\n" for index, (a, b) in enumerate(features)]
    Path("rows.txt").write_text("".join(lines))


@pytest.fixture
def start_pair():
    processes = []

    def start_pair(command, programs=(JAXNETS, JAXNETS)):
        with socket.create_server(("127.0.0.1", 0)) as server:
            options = f"-q --processes 2 --coordinator 127.0.0.1:{server.getsockname()[1]} --process"
        environment = os.environ | CPU_ENVIRONMENT
        for index, program in enumerate(programs):
            arguments = [*program, *command.split(), *options.split(), str(index)]
            processes.append(
                subprocess.Popen(arguments, env=environment, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)
            )
        return processes[-2:]

    yield start_pair
    for process in processes:
        with process:
            process.kill()


def read_output(process):
    output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, errors
    return output


def assert_equals_single_device_ranker(path):
    expected = ranking.train("rows.txt", epochs=3, batch_size=6)
    np.testing.assert_allclose(ranking.load(path).predict("rows.txt"), expected.predict("rows.txt"), atol=1e-3)


def test_several_devices_learn_what_one_does(topics):
    environment = os.environ | CPU_ENVIRONMENT | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", FOUR_DEVICE_SCRIPT], env=environment, check=True)
    expected = embeddings.train(topics, workers=4, **STABLE_OPTIONS)
    np.testing.assert_allclose(embeddings.load("words").vectors, expected.vectors, atol=1e-3)
    assert_equals_single_device_ranker("ranker")


def test_two_processes_share_the_loop(start_pair):
    assert list(map(read_output, start_pair("rank train rows.txt -o ranker --epochs 3 --batch-size 6"))) == ["", ""]
    assert_equals_single_device_ranker("ranker")


def test_killed_process_stops_the_other_and_the_run_resumes(start_pair, topics):
    command = "embed train text.txt -o model --dim 16 --epochs 5 --workers 2 --learning-rate 0.02 --checkpoint-every 0"
    leader, _ = start_pair(command, [JAXNETS, [sys.executable, "-c", KILLED_WORKER_SCRIPT]])
    assert "lost the connection to another process" in leader.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert leader.returncode == 1
    assert not Path("model").exists()
    assert Path("model.checkpoint").exists()

    leader_output, worker_output = map(read_output, start_pair(f"{command} --resume --json"))
    expected = embeddings.train(topics, workers=2, **STABLE_OPTIONS)
    assert json.loads(leader_output)["history"]["loss"] == pytest.approx(expected.history["loss"], abs=1e-4)
    assert worker_output == ""
    np.testing.assert_allclose(embeddings.load("model").vectors, expected.vectors, atol=1e-3)


def test_joined_processes_listen_on_loopback_take_one_gpu_each_and_obey_sigterm(start_pair):
    processes = start_pair("", [[sys.executable, "-c", IDLE_WORKER_SCRIPT]] * 2)
    assert [process.stdout.readline().strip() for process in processes] == ["0", "1"]
    for process in processes:
        connections = psutil.Process(process.pid).net_connections("tcp")
        addresses = {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}
        assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    processes[1].terminate()
    assert processes[1].wait(TIMEOUT_SECONDS) == -signal.SIGTERM


def test_only_processes_that_see_the_same_gpus_divide_them():
    assert [cluster.select_gpu(["a", "b", "a", "a"], process) for process in range(4)] == [0, None, 1, 2]


def test_host_name_that_resolves_to_loopback_is_reported(monkeypatch):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        address_info = (socket.AF_INET, socket.SOCK_DGRAM, 0, "", server.getsockname())
        monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments, **keywords: [address_info])
        with pytest.warns(InputWarning, match="node resolves to the loopback address"):
            assert cluster.find_local_address(f"node:{server.getsockname()[1]}") == "127.0.0.1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--processes 2", "both"),
        ("--processes 2 --process 2", "--process"),
        ("--processes 2 --process 0 --coordinator x", "HOST:PORT"),
    ],
)
def test_bad_options(run_cli, options, message):
    assert message in run_cli(f"embed train text.txt -o model {options}", status=1).err
