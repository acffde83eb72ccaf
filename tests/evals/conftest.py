import pytest

from tests.elsewhere import elsewhere  # noqa: F401 - a fixture
from tests.evals.world import ENV


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)
