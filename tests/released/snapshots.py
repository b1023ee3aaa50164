"""Descriptions of the command line's interface, as JSON values."""

import argparse
import math


def describe_commands(parser, command=""):
    """Return `{command: {"options": {flag: description}, "positionals": [minimum, maximum]}}`."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            descriptions = {}
            for name, subparser in action.choices.items():
                descriptions |= describe_commands(subparser, f"{command} {name}".strip())
            return descriptions
    options = {flag: _describe_option(action) for action in parser._actions for flag in action.option_strings}
    counts = [_count_values(action) for action in parser._actions if not action.option_strings]
    positionals = [sum(minimum for minimum, _ in counts), sum(maximum for _, maximum in counts)]
    return {command: {"options": options, "positionals": positionals}}


def _count_values(action):
    """Return the minimum and maximum number of values that an argument consumes."""
    ranges = {None: [1, 1], "?": [0, 1], "*": [0, math.inf], "+": [1, math.inf]}
    return ranges.get(action.nargs, [action.nargs, action.nargs])


def _describe_option(action):
    return {"values": _count_values(action), "required": action.required, "choices": sorted(action.choices or [])}


def list_json_paths(value, prefix="$"):
    """Return the path of every key and list in a JSON value, such as `$.hits[].id`."""
    if isinstance(value, dict):
        return {prefix}.union(*(list_json_paths(item, f"{prefix}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {prefix}.union(*(list_json_paths(item, f"{prefix}[]") for item in value))
    return {prefix}
