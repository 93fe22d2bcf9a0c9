import os

import pytest

from tests.served.server import Server


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("vqakit.models.served.requests._FIRST_WAIT", 0.001)


@pytest.fixture
def server():
    with Server() as running:
        yield running
