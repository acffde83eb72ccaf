import contextlib

import pytest

import capd
from tests.support import write_env


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
async def serve(tmp_path_factory):
    """`await serve(source, **options)` launches a daemon that lasts until the module ends."""
    async with contextlib.AsyncExitStack() as daemons:

        async def launch(source, **options):
            path = write_env(tmp_path_factory.mktemp("env"), source)
            return await daemons.enter_async_context(capd.launch(path, **options))

        yield launch
