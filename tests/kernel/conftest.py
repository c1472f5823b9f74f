import pytest

from tests.support.processes import Exporter


@pytest.fixture(scope="package", autouse=True)
def compiled(tmp_path_factory):
    """The guest cannot keep what Python compiles, and would spend a minute on it at each start."""
    with Exporter(tmp_path_factory.mktemp("first") / "log", environment={"PYTHONDONTWRITEBYTECODE": ""}) as exporter:
        exporter.scrape()
