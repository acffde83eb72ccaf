import pytest

from tests.evals.world import ENV


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Run folders land in the test's own folder, and no real key or proxy is in reach."""
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "CAPD_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
