import pytest

from tests.probe.story import Story


@pytest.fixture
def new_story(cleanup, monkeypatch):
    return lambda: Story(cleanup, monkeypatch)


@pytest.fixture
def story(new_story):
    return new_story()
