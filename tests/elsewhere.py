"""A fixture for the folders whose tests run evals. Their conftest.py imports it."""

import pytest

_KEYS_AND_ADDRESSES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    *("OPENAI_API_KEY", "OPENAI_BASE_URL", "CAPD_POLICY_KEY", "CAPD_TOKEN"),
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Run folders land in the test's own folder, and no real key or proxy is in reach."""
    monkeypatch.chdir(tmp_path)
    for name in _KEYS_AND_ADDRESSES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
