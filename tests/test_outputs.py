import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from jaxnets import InputError
from jaxnets.outputs import check_writable, compute_output_mode, lock_output, write_atomically


def write(path, text, **keywords):
    with write_atomically(path, **keywords) as temp_path:
        temp_path.write_text(text)


def get_mode(path):
    return Path(path).stat().st_mode & 0o777


def test_replacing_keeps_permissions_and_links():
    write("m", "old")
    Path("m").chmod(0o600)
    Path("link").symlink_to("m")
    write("link", "new")
    assert Path("link").is_symlink()
    assert Path("m").read_text() == "new"
    assert get_mode("m") == 0o600


@pytest.mark.parametrize(
    ("file_mode", "directory_mode", "expected"),
    [(0o644, 0o755, 0o666), (0o640, 0o755, 0o660), (0o600, 0o755, 0o600), (0o644, 0o700, 0o600)],
)
def test_output_mode_follows_the_least_readable_input(file_mode, directory_mode, expected):
    Path("notes/deep").mkdir(parents=True)
    Path("notes/deep/a.txt").touch()
    Path("notes/.hidden").touch(0o600)
    Path("notes").chmod(0o755)
    Path("notes/deep/a.txt").chmod(file_mode)
    Path("notes/deep").chmod(directory_mode)
    assert compute_output_mode(["notes", "missing", "-"]) == expected


def test_a_narrow_mode_also_narrows_a_replaced_file():
    write("m", "public")
    write("m", "private", mode=0o600)
    assert get_mode("m") == 0o600


def test_the_next_write_removes_what_a_killed_one_left():
    program = """
import os, signal
from jaxnets.outputs import write_atomically
with write_atomically("m") as temp_path:
    temp_path.write_text("secret")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    write("m", "old")
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert Path("m").read_text() == "old"
    assert len(list(Path().iterdir())) > 1
    write("m", "new")
    assert list(Path().iterdir()) == [Path("m")]


def test_the_lock_loses_no_concurrent_update():
    def increment(_):
        with lock_output("counter"):
            count = int(Path("counter").read_text())
            time.sleep(0.002)
            write("counter", str(count + 1))

    write("counter", "0")
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment, range(12)))
    assert Path("counter").read_text() == "12"
    assert list(Path().iterdir()) == [Path("counter")]


@pytest.mark.parametrize(
    ("path", "message"),
    [(".", "is a directory"), ("absent/m", "no directory"), ("x" * 300, "too long"), ("input", "also an input")],
)
def test_a_bad_output_is_refused_before_any_work(path, message):
    Path("input").touch()
    with pytest.raises(InputError, match=message):
        check_writable(path, ["input"])
