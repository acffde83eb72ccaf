from tests.elsewhere import elsewhere  # noqa: F401 - a fixture
