import pytest

from tests.elsewhere import elsewhere  # noqa: F401 - a fixture
from tests.policy.world import ENV


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
