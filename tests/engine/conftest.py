import pytest

from tests.made import numbered_data


@pytest.fixture
def numbered(tmp_path):
    return numbered_data(tmp_path)
