"""Starts the fork server without importing `capd`, which every sandbox would then carry."""

import os
import sys
import types

if __name__ == "__main__":
    for name in ("capd", "capd.daemon", "capd.daemon.sandbox"):
        package = sys.modules[name] = types.ModuleType(name)
        package.__path__ = [os.path.dirname(os.getcwd())]

    from capd.daemon.sandbox.inside.server import serve

    serve()
