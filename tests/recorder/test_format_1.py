"""What release 0.1 stored must open in every later one. The fixture is never rewritten: a new format gets its own."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import upshift

FIXTURE = Path(__file__).parents[1] / "fixtures" / "upgrade_format_1"
UPGRADE = "upgrade --agent agent --provider sim --baseline-model sim-5.5 --candidate-model sim-5.6-sol --tag old"


@pytest.fixture(autouse=True)
def stored(clean_environment):
    shutil.copytree(FIXTURE, ".", dirs_exist_ok=True)


def test_every_reader_opens_it():
    assert upshift("report old --json").json["verdict"] == "SAFE WITH PATCH"
    compared = upshift("diff old-baseline old-candidate --json")
    assert [row["label"] for row in compared.json["cases"]] == ["regressed"] and not compared.err
    assert "search_flights" in upshift("show old search_route").out
    for command in (
        "cost",
        "drift old-baseline old-final",
        "verify-patch --agent agent --patch runs/old/upgrade.patch --run runs/old-final",
    ):
        assert upshift(command).code == 0


def test_the_upgrade_resumes_from_its_records():
    written = {path: path.stat().st_mtime_ns for path in Path("runs").glob("*/cases/*/rep_*.json")}
    assert upshift(UPGRADE, "--json").json["verdict"] == "SAFE WITH PATCH"
    assert written and all(path.stat().st_mtime_ns == at for path, at in written.items())
