import pytest

import capd
from tests.apps.tally import write_tally


@pytest.fixture(scope="module")
async def daemon(tmp_path_factory):
    async with capd.launch(write_tally(tmp_path_factory.mktemp("tally"))) as launched:
        yield launched
