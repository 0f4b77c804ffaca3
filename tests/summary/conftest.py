from functools import partial

import pytest
from summary_helpers import add_photograph

import vasculum


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    """Keeps the input roots of these tests out of the developer's home directory."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def add(directory):
    return partial(add_photograph, directory)


@pytest.fixture
def summarize(directory):
    return partial(vasculum.summarize, directory)
