"""The `capd` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from capd.cli import flags
from capd.core import errors
from capd.core.version import __version__

_COMMANDS = {
    "init": "write a new environment to start from",
    "build": "build an environment's container image",
    "serve": "serve an environment",
    "task": "list, start and grade tasks on a running daemon",
    "ps": "list a running daemon's sessions, or close some",
    "eval": "play an agent on an environment's tasks, and grade it",
    "check": "find an environment's faults before a model is paid for",
    "ladder": "play null, random, reference and models, and compare them",
    "view": "look at runs and live sessions in a browser",
    "replay": "play a run's actions again, and name the first step that differs",
    "train": "train a model on an environment's tasks, with GRPO and LoRA",
    "export": "write a run's conversations or robot episodes as a dataset",
    "policy": "serve a robot policy over openpi's protocol",
    "ssh": "open a terminal in a session, or print an ssh config for it",
    "mcp": "offer a session's tools to an MCP client",
    "openenv": "serve an environment to OpenEnv's client",
    "robot": "find, calibrate, jog, stop and emulate a physical arm",
    "doctor": "check what this machine can run",
}


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviations, since a new flag would break the scripts that use them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, *args: Any, **options: Any) -> Any:
        """Refuses the rest here, so that the usage and the hint are those of the subcommand."""
        known, rest = super().parse_known_args(*args, **options)
        if rest and rest[0].startswith("-"):
            names = (name for name in self._option_string_actions if name.startswith("--"))
            self.error(str(errors.unknown("flag", rest[0].partition("=")[0], names)))
        if rest:
            self.error(f"unrecognized arguments: {' '.join(rest)}")
        return known, rest


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its log repeats our errors, obscurely
    parser = _Parser(
        prog="capd",
        description="A capability runtime for agents.",
        epilog="To begin: capd init DIR. For the flags of a command: capd COMMAND --help.",
    )
    parser.add_argument("--version", action="version", version=f"capd {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name, summary in _COMMANDS.items():
            command = flags.add_action(commands, name, summary)
            if name in argv[:1]:  # only the command that runs is imported
                module = importlib.import_module(f"capd.cli.{name}")
                module.add_arguments(command)
                command.set_defaults(main=module.main)
        args = parser.parse_args(argv)
        return int(args.main(args))
    except errors.Error as error:
        print(f"capd: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit complains too
        return 141
