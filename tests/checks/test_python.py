"""A check of the user's own, through the command."""

from pathlib import Path

import pytest

from tests.support.cli import read, upshift
from tests.support.notes import note_case, write_agent


def run_with(body, function="checks.py:mine"):
    write_agent(cases=[note_case(0, checks=[{"type": "python", "function": function, "args": {"word": "Saved"}}])])
    Path("agent/checks.py").write_text(f"import json\ndef mine(episode, word):\n    {body}\n")
    return upshift("run --agent agent --n 1 --run-id r --json")


@pytest.mark.parametrize(
    ("body", "outcome", "said"),
    [
        ("return word in episode['final_message']", "passed", ""),
        ("return False", "failed", "checks.py:mine returned False"),
        ("return 'too long'", "failed", "checks.py:mine: too long"),
        ("assert not word, 'has a word'", "failed", "checks.py:mine: has a word"),
        ("pass", "lost", "returned None. Return True, False or a message."),
        ("return episode['nope']", "lost", "checks.py, line 3: KeyError: 'nope'"),
    ],
)
def test_what_its_answer_means(host, body, outcome, said):
    assert run_with(body).json["cases"]["note0"][outcome] == 1
    episode = read("runs/r/cases/note0/rep_01.json")
    assert said in (episode.get("problem") or episode["checks"][0].get("detail", ""))


def test_what_it_is_given_is_a_copy(host):
    run_with("json.dump(episode, open('seen.json', 'w')); episode['final_state'].clear(); return True")
    note = {"id": "N-101", "text": "Note item 0"}
    assert read("seen.json") == {
        "case_id": "note0",
        "rep": 1,
        "user_messages": ["Note item 0"],
        "final_message": "Saved as N-101.",
        "final_state": {"notes": [note]},
        "tool_calls": [
            {"name": "add_note", "arguments": {"text": note["text"]}, "result": note, "turn": 0, "segment": 0}
        ],
    }
    assert read("runs/r/cases/note0/rep_01.json")["final_state"] == {"notes": [note]}


@pytest.mark.parametrize(
    ("function", "said"),
    [
        ("checks.py:other", "checks.py has no function 'other'"),
        ("gone.py:mine", "gone.py: no such file"),
        ("../checks.py:mine", "leads out of agent"),
        ("checks.mine", "write it like checks.py:is_polite"),
    ],
)
def test_a_function_that_is_not_there_costs_no_call(host, function, said):
    done = run_with("pass", function)
    assert (done.code, said in done.err, host.seen) == (2, True, []), done.err
