import contextlib

import pytest

import capd
from tests.support import write_env


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's heavy suites share an engine or an install, so one worker runs them in turn."""
    for item in items:
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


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
