import pytest

from tests.runner.command.desk import behave


@pytest.fixture(autouse=True)
def desk(host, monkeypatch):
    host.behave = behave
    monkeypatch.delenv("MODEL", raising=False)
