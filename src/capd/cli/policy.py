"""`capd policy serve`. It must import nothing but the standard library until it has to."""

import argparse
import ipaddress
import json
import os
import signal
import sys
from typing import Any, NoReturn

import capd
from capd.core import errors
from capd.core.limits import require_positive

# Puts capd, and nothing else of this environment's, within another interpreter's reach.
_BOOTSTRAP = """
import importlib.util, sys
if sys.version_info < (3, 10):
    sys.exit("capd: the policy server needs Python 3.10 or newer, and --python is older.")
spec = importlib.util.spec_from_file_location("capd", sys.argv[1])
sys.modules["capd"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["capd"])
from capd.cli import main
sys.exit(main(sys.argv[2:]))
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summary = "serve a policy over openpi's protocol"
    serve = parser.add_subparsers(metavar="ACTION", required=True).add_parser(
        "serve",
        help=summary,
        description=f"capd policy serve: {summary}.",
        epilog="If $CAPD_POLICY_KEY is set, clients must give it as their API key.",
    )
    add = serve.add_argument
    add("source", metavar="POLICY", help="FILE.py:NAME, or lerobot:CHECKPOINT")
    add("--listen", default="127.0.0.1:8000", metavar="HOST:PORT", help="(%(default)s)")
    add("--python", metavar="PATH", help="the interpreter of the policy's own environment")
    add("--arg", action="append", default=[], metavar="K=V", help="a keyword for the policy")
    add("--max-batch", type=int, default=32, metavar="N", help="observations at once (32)")
    add("--copies", type=int, default=1, metavar="N", help="of a policy that keeps state (1)")


def main(args: argparse.Namespace) -> int:
    require_positive("--max-batch", args.max_batch)
    require_positive("--copies", args.copies)
    keywords = _keywords(args.arg)
    if args.python:
        _hand_over(args)
    try:
        from capd.harnesses.vla import inference, protocol, server, sources
    except ImportError as error:
        raise errors.Unsupported(
            f"The policy server cannot start ({error}). Install what it needs: "
            f"{sys.executable} -m pip install numpy msgpack 'websockets>=15'"
        ) from None

    # The policy has nothing to save, and connections' threads would hold up an orderly exit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    key = os.environ.get(protocol.KEY_VARIABLE, "").strip()
    with server.bind(args.listen) as listener:
        shared = inference.Inference(
            sources.load(args.source, keywords, args.copies), args.max_batch
        )
        host, port = listener.getsockname()[:2]
        manner = f"batches of up to {shared.max_batch}" if shared.max_batch > 1 else "no batches"
        if shared.stateful:
            manner = f"it keeps state; episodes at once: {shared.copies}"
        with server.serving(listener, shared, key):
            url = f"ws://[{host}]:{port}" if ":" in host else f"ws://{host}:{port}"
            print(f"Serving {args.source} at {url} ({manner})", flush=True)
            if not (key or ipaddress.ip_address(host).is_loopback):
                print(f"Warning: anyone can use it. Set {protocol.KEY_VARIABLE}.", file=sys.stderr)
            shared.run()


def _keywords(pairs: list[str]) -> dict[str, Any]:
    keywords = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (equals and name.isidentifier()):
            raise errors.InvalidArgument(
                f"--arg takes NAME=VALUE, as in device=cuda, not {pair!r}."
            )
        try:
            keywords[name] = json.loads({"True": "true", "False": "false"}.get(text, text))
        except ValueError:
            keywords[name] = text
    return keywords


def _hand_over(args: argparse.Namespace) -> NoReturn:
    python = os.path.expanduser(args.python)
    if os.path.isdir(python):
        python = os.path.join(python, "bin", "python")
    flags = [f"--listen={args.listen}", f"--max-batch={args.max_batch}", f"--copies={args.copies}"]
    flags += [f"--arg={pair}" for pair in args.arg]
    command = ["-c", _BOOTSTRAP, capd.__file__, "policy", "serve", *flags, "--", args.source]
    try:
        os.execvp(python, [python, *command])
    except OSError as error:
        raise errors.InvalidArgument(
            f"--python {python} cannot be run: {error.strerror}."
        ) from None
