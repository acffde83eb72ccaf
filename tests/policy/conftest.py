import pytest

from tests.policy.world import ENV


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(ENV)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Run folders land in the test's own folder, and no library calls home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CAPD_POLICY_KEY", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")
