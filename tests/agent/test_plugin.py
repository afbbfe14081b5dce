"""The example provider plugin, found by the entry point that its pyproject.toml declares."""

import tomllib
from pathlib import Path

import pytest

from tests.support.cli import upshift
from tests.support.host import Host, error
from tests.support.notes import good_model, write_agent
from tests.support.runners import write_files
from tests.support.upgrade import rejecting, upgrade

PLUGIN = Path(__file__).parents[2] / "examples/provider-plugin"
KEY = "dummy-azure-key-0001"


@pytest.fixture(autouse=True)
def installed(host, monkeypatch, tmp_path):
    ((group, points),) = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]["entry-points"].items()
    declared = f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
    write_files("site/plugin-1.dist-info", {"METADATA": "Name: plugin\n", "entry_points.txt": declared})
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.syspath_prepend(PLUGIN)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", host.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    write_agent(cases=2, params={"temperature": 0})


def test_an_upgrade_is_repaired_through_it(host):
    host.behave = rejecting("temperature")
    result = upgrade("--provider azure").result
    assert (result["verdict"], result["provider"]) == ("SAFE WITH PATCH", "azure")
    assert {(seen.path, seen.query["api-version"], seen.headers["api-key"]) for seen in host.seen} == {
        (f"/openai/deployments/{model}/chat/completions", "2024-10-21", KEY) for model in ("old", "new")
    }


def test_another_host_gets_its_own_key(monkeypatch):
    monkeypatch.setenv("UPSHIFT_CANDIDATE_API_KEY", "theirs")
    with Host(good_model) as other:
        upgrade("--provider azure --candidate-base-url", other.url)
    assert {seen.headers["api-key"] for seen in other.seen} == {"theirs"}


def test_a_missing_setting_is_a_message(monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    done = upshift("run --agent agent --provider azure")
    assert (done.code, "The provider 'azure': AZURE_OPENAI_API_KEY is not set" in done.err) == (2, True)


def test_an_echoed_key_is_not_shown(host):
    host.behave = lambda seen: error(f"Access denied for {KEY}", 401)
    done = upshift("run --agent agent --provider azure")
    assert (done.code, "Access denied for REDACTED" in done.err) == (2, True)
