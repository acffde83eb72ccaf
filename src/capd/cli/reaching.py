"""The flags with which a command reaches a daemon that is running."""

import argparse

from capd.client.daemon import Daemon, connect
from capd.core.opening import Opening


def add_url(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    told = "the daemon's address" + (" (default: %(default)s)" if default else "")
    parser.add_argument("--url", required=default is None, default=default, help=told)
    add_token_file(parser)


def add_token_file(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A grpcs:// URL uses $CAPD_TLS_CA and, if the daemon asks for a certificate, "
        "$CAPD_TLS_CERT and $CAPD_TLS_KEY."
    )
    parser.add_argument(
        "--token-file", metavar="FILE", help="default: $CAPD_TOKEN, or else $CAPD_TOKEN_FILE"
    )


def reach(args: argparse.Namespace) -> Opening[Daemon]:
    return connect(args.url, token_file=args.token_file)
