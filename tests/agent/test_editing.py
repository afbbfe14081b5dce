"""What helps while an adapter is edited: the JSON Schemas, completion in the shell, and the manual's own example."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.support.cli import read, upshift
from tests.support.notes import note_case
from tests.support.runners import write_files
from upshift.agent.models import AgentFile, Case, RunnerBlock
from upshift.checks import CHECK_TYPES

ROOT = Path(__file__).parents[2]
AGENTS = sorted(path.parent for top in ("src", "examples", "agents") for path in (ROOT / top).rglob("agent.json"))


def complaints(kind, value):
    schema = read(ROOT / f"schemas/{kind}.schema.json")
    return " ".join(error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(value))


def test_the_schemas_are_current():
    made = runpy.run_path(str(ROOT / "scripts/schemas.py"))["schemas"]()
    assert {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()} == made, "run scripts/schemas.py"
    for text in made.values():
        jsonschema.Draft202012Validator.check_schema(json.loads(text))


@pytest.mark.parametrize("folder", AGENTS, ids=lambda folder: folder.name)
def test_the_projects_own_agents_fit_them(folder):
    config = read(folder / "agent.json")
    tools = read(folder / config["tools_file"]) if "tools_file" in config else []
    files = {"agent": config, "cases": read(folder / "cases/cases.json"), "tools": tools}
    assert [complaints(kind, value) for kind, value in files.items()] == ["", "", ""]


def test_old_spellings_fit_them():
    checks = [{"type": "bookings_count", "equals": 1}, {"type": "confirmation_id_valid"}]
    assert complaints("cases", [note_case(0, checks=checks)]) == ""


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        ("agent", {"name": "a"}, "'tools_file' is a required property"),
        ("agent", {"name": "a", "runner": {"command": ["a"], "timeout": 1}}, "is not valid"),
        ("agent", {"name": "a", "max_turn": 1, "_note": 1}, "'max_turn' does not match"),
        ("cases", [note_case(0, id="a..b")], "'a..b' does not match"),
        ("cases", [note_case(0, checks=[{"type": "tool_caled"}])], "'tool_caled' is not one of"),
        ("cases", [note_case(0, checks=[{"type": "turns_at_most", "max": 1}])], "'max' was unexpected"),
        ("tools", [{"function": {"name": 1}}], "is not valid"),
    ],
)
def test_an_editor_marks_a_mistake(kind, value, said):
    assert said in complaints(kind, value)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("va", "validate"), ("validate --j", "--json"), ("run --provider s", "sim"), ("run --endpoint r", "responses")],
)
def test_completion_in_a_real_shell(monkeypatch, typed, offered):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    script = f"""
        eval "$(_UPSHIFT_COMPLETE=source_bash upshift)"
        COMP_WORDS=(upshift {typed}) COMP_CWORD={len(typed.split())}
        _upshift_completion upshift
        echo "${{COMPREPLY[*]}}"
    """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split() == [offered]


def test_the_example_in_the_manual_runs():
    files = dict(re.findall(r"^`([\w./]+)`\n\n```\w*\n(.*?)^```", (ROOT / "ADAPTER.md").read_text(), re.M | re.S))
    write_files("agent", files)
    found = upshift("validate --agent agent --json").json
    assert (found["valid"], found["warnings"], found["plans_followed"], len(files)) == (True, [], 1, 6)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("ADAPTER.md", [*AgentFile.model_fields, *Case.model_fields, *CHECK_TYPES]),
        ("docs/native-runner.md", list(RunnerBlock.model_fields)),
    ],
)
def test_the_manual_has_every_key_and_check(page, names):
    assert [name for name in names if f"`{name}`" not in (ROOT / page).read_text()] == []
