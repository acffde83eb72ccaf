"""`capd serve`."""

import argparse

from capd.cli import flags
from capd.core.tokens import TOKEN_VARIABLE, given_token, new_token
from capd.daemon.serving import serve
from capd.daemon.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ENV.py", help="an environment file")
    flags.add(
        parser,
        "--listen",
        default=flags.ADDRESS,
        help="or unix:PATH; port 0 takes a free one (default: %(default)s)",
    )
    parser.add_argument(
        "--max-sessions",
        type=int,
        metavar="N",
        help="sessions open at once (default: the environment's limit)",
    )
    flags.add(
        parser,
        "--lease",
        help="how long a session lives after its last call (default: the environment's limit)",
    )
    parser.add_argument(
        "--hide",
        action="append",
        default=[],
        metavar="PATH",
        help="keep a further file or folder out of every sandbox; may be repeated",
    )
    flags.add(parser, "--unisolated")
    security = parser.add_argument_group("security")
    flags.add(
        security,
        "--token-file",
        help="holds the token (default: $CAPD_TOKEN, or $CAPD_TOKEN_FILE, or a new one, printed)",
    )
    add = security.add_argument
    add("--tls-cert", metavar="FILE", help="serve TLS with this certificate chain, in PEM")
    add("--tls-key", metavar="FILE", help="its key (default: in the same file)")
    add("--tls-client-ca", metavar="FILE", help="demand a client certificate from this authority")
    add = parser.add_argument_group("operation").add_argument
    add("--log-format", choices=("text", "json"), default="text", help="default: %(default)s")
    add(
        "--log-level",
        type=str.lower,
        choices=("debug", "info", "warning", "error"),
        help="default: warning for text, info for json",
    )
    add("--metrics", metavar="HOST:PORT", help="serve Prometheus metrics there, over plain HTTP")
    add(
        "--drain",
        type=float,
        default=5.0,
        metavar="SECONDS",
        help="how long open sessions may go on after SIGTERM (default: 5)",
    )


def main(args: argparse.Namespace) -> int:
    given = given_token(args.token_file)
    token = given or new_token()

    def announce(url: str, isolation: str) -> None:
        lines = [f"Serving {args.path} at {url} (isolation: {isolation})"]
        if isolation == "none":
            lines.append("Warning: with no isolation, an agent can do whatever this user can.")
        if not given:
            lines.append(f"Clients need: export {TOKEN_VARIABLE}={token}")
        print("\n".join(lines), flush=True)

    settings = Settings(
        args.path,
        token,
        args.listen,
        args.max_sessions,
        args.lease,
        args.unisolated,
        args.hide,
        token_file=args.token_file,
        tls_cert=args.tls_cert,
        tls_key=args.tls_key,
        tls_client_ca=args.tls_client_ca,
        log_format=args.log_format,
        log_level=args.log_level or ("info" if args.log_format == "json" else "warning"),
        metrics=args.metrics,
        drain=args.drain,
    )
    serve(settings, announce)
    return 0
