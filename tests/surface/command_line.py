"""The command line as text: each command with what it requires, and then its options."""

import argparse
import importlib

from capd import cli


def lines():
    for name in cli._COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"capd.cli.{name}").add_arguments(parser)
        yield from _of_command(f"capd {name}", parser)


def _of_command(command, parser):
    own = [
        action
        for action in parser._actions
        if not isinstance(action, argparse._SubParsersAction | argparse._HelpAction)
    ]
    # On the command's own line, so that one more of them shows as a change.
    required = [_spelling(action) for action in own if _is_required(action)]
    yield " ".join([command, *required])
    for action in own:
        for flag in action.option_strings or [_spelling(action)]:
            yield f"{command} {flag}: {', '.join(_traits(action, own))}"
            yield from (f"{command} {flag}: may be {choice}" for choice in action.choices or ())
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _of_command(f"{command} {name}", inner)


def _spelling(action):
    return max(action.option_strings, key=len, default=action.metavar or action.dest.upper())


def _is_required(action):
    """For a positional, argparse's own `required` differs between versions of Python."""
    return action.required if action.option_strings else action.nargs in (None, "+")


def _traits(action, siblings):
    if not action.option_strings:
        yield f"argument {[one for one in siblings if not one.option_strings].index(action) + 1}"
    else:
        yield "a switch" if action.nargs == 0 else "takes a value"
    if action.nargs in ("*", "+", "...") or isinstance(action, argparse._AppendAction):
        yield "several"
    if action.nargs != 0 and action.default not in (None, [], ""):
        yield f"default {action.default}"
