"""The commands, options and `--json` keys of release 0.2.0 are a subset of today's."""

import json
import shutil

import pytest
from released.cases import DATA_DIRECTORY, JSON_COMMANDS, PACKAGE_BY_GROUP, copy_inputs, read_recording
from released.snapshots import describe_commands, list_json_paths

from jaxnets.cli import build_parser

RELEASED_COMMANDS = read_recording("commands")


def make_test_id(command):
    """Return `PACKAGE-COMMAND`, so that `pytest -k PACKAGE` selects the test."""
    group, *arguments = command.split()
    return "-".join([PACKAGE_BY_GROUP.get(group, group), *arguments[:1]])


def contains_range(outer, inner):
    return outer[0] <= inner[0] and inner[1] <= outer[1]


@pytest.mark.parametrize("command", RELEASED_COMMANDS, ids=make_test_id)
def test_arguments_are_still_accepted(command):
    released = RELEASED_COMMANDS[command]
    current = describe_commands(build_parser(command.split()[:1]))[command]
    assert contains_range(current["positionals"], released["positionals"])
    assert released["options"].keys() - current["options"].keys() == set()
    for flag, option in current["options"].items():
        released_option = released["options"].get(flag)
        if released_option is None:
            assert not option["required"], flag
            continue
        assert contains_range(option["values"], released_option["values"]), flag
        assert released_option["required"] or not option["required"], flag
        if option["choices"]:
            assert set(released_option["choices"]) <= set(option["choices"]), flag


@pytest.mark.parametrize(
    "command", [pytest.param(command, id=f"{make_test_id(command)}-{row}") for row, command in enumerate(JSON_COMMANDS)]
)
def test_json_keys_are_still_printed(command, run_cli):
    copy_inputs()
    shutil.copytree(DATA_DIRECTORY / "models", ".", dirs_exist_ok=True)
    current_paths = list_json_paths(json.loads(run_cli(f"{command} --json").out))
    assert set(read_recording("json_paths")[command]) - current_paths == set()


def test_every_command_with_json_output_is_recorded():
    for command, description in RELEASED_COMMANDS.items():
        if "--json" in description["options"]:
            assert any(example.startswith(command) for example in JSON_COMMANDS), command
