import pytest

from tests.elsewhere import elsewhere  # noqa: F401 - a fixture


@pytest.fixture(autouse=True)
def _host_folder(tmp_path, monkeypatch):
    """Where the tasks that leak keep their files on the host."""
    monkeypatch.setenv("HOST_FOLDER", str(tmp_path))
