"""Agents with a runner, and a model that serves the example ones."""

import json
import shutil
import sys
from pathlib import Path

from tests.support.host import call, say

EXAMPLES = Path(__file__).parents[2] / "examples/runners"

PRELUDE = """\
import json, os, sys
job = json.load(sys.stdin)
def report(**fields):
    print(json.dumps({"protocol": 1, **fields}))
"""


def write_runner(code="report(final_message='ok')", *, folder="agent", cases=1, checks=None, **runner):
    """`code` is Python, with `job` and `report(...)` at hand. Other keywords go into the runner block."""
    folder = Path(folder)
    checks = [{"type": "response_contains", "text": "ok"}] if checks is None else checks
    runner = {"command": [sys.executable, "-IS", "run.py"], "workdir": "app"} | runner
    files = {
        "agent.json": json.dumps({"name": "own", "model": "old", "runner": runner}),
        "cases/cases.json": json.dumps(
            [{"id": f"c{number}", "user_messages": ["Hi"], "checks": checks} for number in range(cases)]
        ),
        f"{runner['workdir']}/run.py": f"{PRELUDE}{code}\n",
    }
    write_files(folder, files)
    return folder


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def copy_example(language):
    return shutil.copytree(EXAMPLES / language, Path("agent"))


def todo_model(seen):
    if seen.last.role == "tool":
        return say(f"Added: {json.loads(seen.last.text)['title']}")
    return call("add_task", title=seen.asked.removeprefix("Add a task to "))
