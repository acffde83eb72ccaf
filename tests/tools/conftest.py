import pytest


@pytest.fixture
async def s(daemon):
    async with daemon.session() as session:
        yield session
