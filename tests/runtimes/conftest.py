from tests.evals.conftest import elsewhere  # noqa: F401 - a fixture
