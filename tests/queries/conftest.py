import pytest

from tests.queries.story import Story


@pytest.fixture
def story(tmp_path):
    told = Story(tmp_path / "story")
    yield told
    told.log.close()
