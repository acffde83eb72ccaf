"""The arguments that several commands take, each declared once, and how their values are read."""

import argparse
import re
from typing import Any

from capd.core import errors

ADDRESS = "127.0.0.1:7433"

_SHARED: dict[str, dict[str, Any]] = {
    "target": {
        "metavar": "TARGET",
        "help": "an environment file, image:NAME, a daemon's URL or openenv:URL",
    },
    "--url": {"default": ADDRESS, "help": "a running daemon's address (default: %(default)s)"},
    "--listen": {
        "default": "127.0.0.1:8000",
        "metavar": "HOST:PORT",
        "help": "where to serve; port 0 takes a free one (default: %(default)s)",
    },
    "--token-file": {
        "metavar": "FILE",
        "help": "holds the token for a daemon's URL (default: $CAPD_TOKEN, or $CAPD_TOKEN_FILE)",
    },
    "--unisolated": {
        "action": "store_true",
        "help": "serve an environment with no sandbox: an agent can do whatever this user can",
    },
    "--move-arm": {"action": "store_true", "help": "allow this to move a physical arm"},
    "--session": {"metavar": "ID", "help": "use this session (default: a new one)"},
    "--seed": {"type": int, "default": 0, "metavar": "N", "help": "a new session's (default: 0)"},
    "--lease": {
        "type": float,
        "metavar": "SECONDS",
        "help": "how long a new session lives after its last call (default: %(default)s)",
    },
    "--args": {
        "default": "{}",
        "metavar": "JSON",
        "help": """the task's arguments, such as '{"n": 5}'""",
    },
    "--agent": {
        "help": "reference, null, random, anthropic:MODEL, openai:MODEL, gemini:MODEL, chat:MODEL, "
        "browser-use:MODEL, vla:URL, command:LINE or FILE.py:FUNCTION",
    },
    "--agent-arg": {
        "action": "append",
        "default": [],
        "metavar": "K=V",
        "help": "a keyword argument for --agent; may be repeated",
    },
    "--tasks": {
        "metavar": "FILE",
        "help": """one {"task": ..., "args": {...}} a line (default: the environment's own)""",
    },
    "--seeds": {
        "default": "0:1",
        "metavar": "A:B",
        "help": "from A up to, not including, B (default: %(default)s)",
    },
    "--group": {
        "type": int,
        "default": 1,
        "metavar": "N",
        "help": "attempts at each task and seed (default: %(default)s)",
    },
    "--parallel": {
        "type": int,
        "metavar": "N",
        "help": "episodes at once (default: 4 for each daemon)",
    },
    "--daemons": {"type": int, "metavar": "N"},
    "--out": {
        "metavar": "DIR",
        "help": "the folder for the results; the same one resumes (default: a new one in runs/)",
    },
    "--timeout": {
        "type": float,
        "metavar": "SECONDS",
        "help": "an agent's time in one episode (default: the task's own)",
    },
    "--max-steps": {
        "type": int,
        "metavar": "N",
        "help": "an agent's steps in one episode (default: the task's own)",
    },
    "--token-budget": {"type": int, "metavar": "N", "help": "stop a model after this many tokens"},
    "--full-marks": {
        "type": float,
        "default": 1,
        "metavar": "R",
        "help": "the reward that counts as a pass (default: 1)",
    },
    "--video": {"action": "store_true", "help": "film each robot episode, into the run's videos/"},
    "--calibration": {"metavar": "FILE", "help": "the arm's, from `capd robot calibrate`"},
    "--json": {"action": "store_true", "help": "print the result as JSON"},
}
_TLS = (
    "A grpcs:// URL uses $CAPD_TLS_CA and, if the daemon asks for a certificate, "
    "$CAPD_TLS_CERT and $CAPD_TLS_KEY."
)


def add(parser: "argparse._ActionsContainer", *names: str, **differences: Any) -> None:
    for name in names:
        parser.add_argument(name, **{**_SHARED[name], **differences})


def add_credentials(parser: argparse.ArgumentParser) -> None:
    """For every command that can be given a daemon's URL."""
    add(parser, "--token-file")
    parser.epilog = f"{parser.epilog or ''} {_TLS}".strip()


def add_action(
    actions: "argparse._SubParsersAction[Any]", name: str, summary: str
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = actions.add_parser(name, help=summary)
    parser.description = f"{parser.prog}: {summary}."
    return parser


def token(args: argparse.Namespace) -> str | None:
    """None leaves it to the variables, which are read only if a daemon asks for a token."""
    from capd.core.tokens import given_token

    return None if args.token_file is None else given_token(args.token_file)


def seeds(args: argparse.Namespace) -> range:
    match = re.fullmatch(r"\s*([0-9]{1,20}):([0-9]{1,20})\s*", args.seeds)
    if not match or int(match[1]) >= int(match[2]):
        raise errors.InvalidArgument(
            f"--seeds takes A:B with 0 <= A < B, not {args.seeds!r}. "
            "0:10 is ten seeds, and 7:8 is seed 7 alone."
        )
    return range(int(match[1]), int(match[2]))


def agent_args(args: argparse.Namespace) -> dict[str, str]:
    from capd.evals.agents import FlagText

    return {name: FlagText(text) for name, text in keywords("--agent-arg", args.agent_arg).items()}


def keywords(flag: str, pairs: list[str]) -> dict[str, str]:
    """No error repeats a value, which may be a key."""
    found = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or not name.isidentifier():
            raise errors.InvalidArgument(f"{flag} takes NAME=VALUE, as in temperature=0.7.")
        if name in found:
            raise errors.InvalidArgument(f"{flag} {name} is given twice.")
        found[name] = value
    return found
