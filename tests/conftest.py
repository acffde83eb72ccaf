import contextlib
import gc
from pathlib import Path

import pytest

import capd
from tests.support import write_env


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs' types are a large heap, and each pass of the collector over it stalls a test."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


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
    """`await serve(env, **options)` launches a file or its source, until the module ends."""
    async with contextlib.AsyncExitStack() as daemons:

        async def launch(env, **options):
            path = env if isinstance(env, Path) else write_env(tmp_path_factory.mktemp("env"), env)
            return await daemons.enter_async_context(capd.launch(path, **options))

        yield launch


@pytest.fixture(scope="module")
async def daemon(request, serve):
    """Serves the test module's `ENV`. A folder whose modules share one overrides this."""
    return await serve(request.module.ENV)


@pytest.fixture
async def s(daemon):
    async with daemon.session() as session:
        yield session
