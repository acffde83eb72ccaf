import pytest

from tests.browser.pages import ENV, start_site


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV.format(options=""))


@pytest.fixture(scope="module")
async def shared_session(daemon):
    async with daemon.session() as session:
        await start_site(session)
        yield session


@pytest.fixture
async def s(shared_session):
    """Chromium takes a while to start, so a module's tests share one, left with a single tab."""
    yield shared_session
    for tab in (await shared_session.browser.state()).tabs[1:]:
        await shared_session.browser.close_tab(tab.id)
    await shared_session.browser.state()
