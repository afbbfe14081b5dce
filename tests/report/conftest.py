import functools

import pytest

from tests.report.upgrades import run_upgrade


@pytest.fixture(scope="session")
def upgrades(tmp_path_factory):
    """A folder, and a function that runs one of `UPGRADES` there, once."""
    folder = tmp_path_factory.mktemp("upgrades")
    return folder, functools.cache(functools.partial(run_upgrade, folder))


@pytest.fixture
def upgraded(upgrades, monkeypatch):
    """Gives the outputs' folder of one of `UPGRADES`, and moves to where it ran. Tests share it, and only read."""
    folder, run = upgrades
    monkeypatch.chdir(folder)

    def outputs(tag):
        run(tag)
        return folder / "runs" / tag

    return outputs
