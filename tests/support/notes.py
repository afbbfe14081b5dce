"""A small note-taking agent, and a model that serves it well."""

import json
from pathlib import Path

from tests.support.host import call, say

TOOL = {
    "type": "function",
    "function": {
        "name": "add_note",
        "description": "Save a note.",
        "parameters": {
            "type": "object",
            "properties": {"text": {"type": "string"}, "pinned": {"type": "boolean"}},
            "required": ["text"],
        },
    },
}

BACKEND = """\
class Backend:
    def __init__(self, state):
        self.notes = state.get("notes", [])

    def execute(self, name, arguments):
        self.notes.append({"id": f"N-{len(self.notes) + 101}", "text": arguments["text"]})
        return self.notes[-1]

    def state(self):
        return {"notes": self.notes}


def create_backend(initial_state):
    return Backend(initial_state)
"""


def note_case(number, **fields):
    checks = [
        {"type": "tool_called", "name": "add_note", "max_times": 1},
        {"type": "state_count", "path": "notes", "equals": 1},
    ]
    return {"id": f"note{number}", "user_messages": [f"Note item {number}"], "checks": checks} | fields


def write_agent(folder="agent", *, cases=3, tools=(TOOL,), prompt="You keep notes.\n", backend=BACKEND, **config):
    """`cases` is a number or a list. Other keywords go into agent.json."""
    folder = Path(folder)
    (folder / "cases").mkdir(parents=True, exist_ok=True)
    files = {"system_prompt_file": "prompt.txt", "tools_file": "tools.json"}
    config = {"name": "notes", "model": "old", "endpoint": "chat_completions"} | files | config
    cases = [note_case(number) for number in range(cases)] if isinstance(cases, int) else cases
    for name, value in {"agent.json": config, "tools.json": list(tools), "cases/cases.json": cases}.items():
        (folder / name).write_text(json.dumps(value, indent=2) + "\n")
    (folder / "prompt.txt").write_text(prompt)
    (folder / "backend.py").write_text(backend)
    return folder


def good_model(seen):
    if seen.last.role == "tool":
        return say(f"Saved as {json.loads(seen.last.text).get('id')}.")
    return call("add_note", text=seen.asked.splitlines()[-1])
