"""`capd policy serve`. It must import nothing but the standard library until it has to."""

import argparse
import ipaddress
import json
import os
import signal
import sys
from typing import Any, NoReturn

import capd
from capd.cli import flags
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
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    serve = flags.add_action(actions, "serve", "serve a policy over openpi's protocol")
    serve.epilog = "If $CAPD_POLICY_KEY is set, clients must give it as their API key."
    add = serve.add_argument
    add("source", metavar="POLICY", help="FILE.py:NAME, or lerobot:CHECKPOINT")
    flags.add(serve, "--listen")
    add("--python", metavar="PATH", help="the interpreter of the policy's own environment")
    add(
        "--policy-arg",
        action="append",
        default=[],
        metavar="K=V",
        help="a keyword argument for the policy; may be repeated",
    )
    add("--max-batch", type=int, default=32, metavar="N", help="observations at once (default: 32)")
    add(
        "--copies",
        type=int,
        default=1,
        metavar="N",
        help="copies of a policy that keeps state, each for one episode at a time (default: 1)",
    )


def main(args: argparse.Namespace) -> int:
    require_positive("--max-batch", args.max_batch)
    require_positive("--copies", args.copies)
    given = flags.keywords("--policy-arg", args.policy_arg)
    keywords = {name: _value(text) for name, text in given.items()}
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


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false"}.get(text, text))
    except ValueError:
        return text


def _hand_over(args: argparse.Namespace) -> NoReturn:
    python = os.path.expanduser(args.python)
    if os.path.isdir(python):
        python = os.path.join(python, "bin", "python")
    same = [f"--listen={args.listen}", f"--max-batch={args.max_batch}", f"--copies={args.copies}"]
    same += [f"--policy-arg={pair}" for pair in args.policy_arg]
    command = ["-c", _BOOTSTRAP, capd.__file__, "policy", "serve", *same, "--", args.source]
    try:
        os.execvp(python, [python, *command])
    except OSError as error:
        raise errors.InvalidArgument(
            f"--python {python} cannot be run: {error.strerror}."
        ) from None
