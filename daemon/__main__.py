"""The process that `capd.launch` starts. Its one argument is a socket to the caller."""

import contextlib
import json
import socket
import sys

from capd.core import errors
from capd.daemon.serving import serve
from capd.daemon.settings import Settings


def main() -> int:
    tether = socket.socket(fileno=int(sys.argv[1]))
    tether.set_inheritable(False)

    def report(**message: str) -> None:
        with contextlib.suppress(OSError):
            tether.sendall(json.dumps(message).encode() + b"\n")

    with tether.makefile("rb") as orders:
        settings = Settings(**json.loads(orders.readline()))
    try:
        serve(settings, lambda url, isolation: report(url=url), tether)
    except errors.Error as error:
        report(error=errors.kind_of(error), message=str(error))
        return 1
    return 0


sys.exit(main())
