import pytest

from tests.desktop.scene import source


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(source())
