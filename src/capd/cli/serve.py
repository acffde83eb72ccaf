"""capd serve"""

import argparse
import os

from capd.core.tokens import TOKEN_VARIABLE, new_token
from capd.daemon.serving import Settings, serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The token is ${TOKEN_VARIABLE}. Without it, one is made and printed."
    parser.add_argument("path", metavar="ENV.py")
    parser.add_argument(
        "--listen",
        default="127.0.0.1:7433",
        metavar="HOST:PORT",
        help="or unix:PATH; port 0 takes a free one (default: %(default)s)",
    )
    parser.add_argument("--max-sessions", type=int, metavar="N", help="sessions open at once")
    parser.add_argument(
        "--lease", type=float, metavar="SECONDS", help="how long an abandoned session lives"
    )
    parser.add_argument(
        "--hide",
        action="append",
        default=[],
        metavar="PATH",
        help="keep a further file or folder out of every sandbox",
    )
    parser.add_argument(
        "--unisolated",
        action="store_true",
        help="run with no sandbox: an agent can then do whatever this user can",
    )


def main(args: argparse.Namespace) -> int:
    given = os.environ.get(TOKEN_VARIABLE)
    token = given or new_token()

    def announce(url: str, isolation: str) -> None:
        lines = [f"Serving {args.path} at {url} (isolation: {isolation})"]
        if isolation == "none":
            lines.append("Warning: with no isolation, an agent can do whatever this user can.")
        if not given:
            lines.append(f"Clients need: export {TOKEN_VARIABLE}={token}")
        print("\n".join(lines), flush=True)

    settings = Settings(
        args.path, token, args.listen, args.max_sessions, args.lease, args.unisolated, args.hide
    )
    serve(settings, announce)
    return 0
