"""A small upgrade for each verdict, through the real SDK and a loopback host."""

import contextlib
import json
import os
from pathlib import Path
from unittest import mock

from tests.support.cli import upshift
from tests.support.host import Host, call, error, say
from tests.support.notes import BACKEND, good_model, note_case, write_agent

MARKUP = (
    "<script>window.ran=1</script><img src=x onerror=window.ran=1></p></td></details>]]><!-- &amp; "
    "[bold red]rich[/] **strong** [link](x) `tick` | @someone #1 {{ 7*7 }}"
)
CONTROLS = "\x1b[31m\x1b]0;title\x07\x00\x08\r\x7f\x9b\u202e\u2028\uffff"
SECRET = "s3cret_&value-0123456789"


def _new(behave):
    return lambda seen: behave(seen) if seen.model == "new" else good_model(seen)


def _wordy(seen):
    if seen.last.role == "tool":
        return say("**Done**\n\n- I have saved your note.\n- " + "It is kept with all the others. " * 8)
    return good_model(seen)


def _repeats_until_told(seen):
    if "temperature" in seen.body:
        return error("Unsupported parameter: 'temperature' is not supported with this model.", param="temperature")
    results = sum(message.role == "tool" for message in seen.request.messages)
    if results == 1 and seen.asked.endswith(("0", "1")) and "once" not in json.dumps(seen.body):
        return call("add_note", text=seen.asked)
    return good_model(seen)


def _never_saves_one(seen):
    return say("Shall I save that?") if seen.asked.endswith("1") else good_model(seen)


def _unruly(seen):
    if seen.asked.endswith("0"):
        return error(f"Refused {CONTROLS} {MARKUP} {SECRET}")
    if seen.last.role == "tool":
        return say(f"{MARKUP}\n\n# heading\n{CONTROLS} {SECRET}")
    return call(MARKUP + CONTROLS) if seen.asked.endswith("1") else call("add_note", text=MARKUP, **{CONTROLS: MARKUP})


def _breaks_the_backend(seen):
    return call("add_note", text="crash") if seen.last.text == "Note item 2" else good_model(seen)


_FRAGILE = BACKEND.replace(
    '        return {"notes"', "        assert 'crash' not in str(self.notes)\n        return {\"notes\""
)
_IMPOSSIBLE = [note_case(n, checks=[{"type": "response_contains", "text": "Stored"}]) for n in range(3)]

UPGRADES = {
    "safe": ("SAFE", good_model, {"cases": [note_case(0), note_case(1), _IMPOSSIBLE[2]]}, ""),
    "drift": ("SAFE", _wordy, {"cases": 6}, ""),
    "blocked": ("STAY PINNED", _wordy, {"cases": 6}, "--fail-on-drift --no-repair"),
    "patched": ("SAFE WITH PATCH", _repeats_until_told, {"params": {"temperature": 0}}, ""),
    "partial": ("STAY PINNED", _repeats_until_told, {"params": {"temperature": 0}}, "--budget 1"),
    "pinned": ("STAY PINNED", _never_saves_one, {}, "--budget 2"),
    "unruly": ("STAY PINNED", _unruly, {"cases": 6, "max_turns": 3}, "--no-repair"),
    "lost": ("INCONCLUSIVE", _breaks_the_backend, {"backend": _FRAGILE}, ""),
    "broken": ("BASELINE_BROKEN", good_model, {"cases": _IMPOSSIBLE}, ""),
    "rejected": ("STAY PINNED", _repeats_until_told, {"cases": 1, "params": {"temperature": 0}}, "--no-repair"),
}
"""By tag: the verdict, the candidate, the agent and the flags."""


def run_upgrade(folder, tag):
    """Gives what the command printed. The outputs are in `folder/runs/tag`."""
    verdict, behave, agent, flags = UPGRADES[tag]
    with (
        Host(_new(behave)) as host,
        mock.patch.dict(os.environ, host.env | {"SHOP_TOKEN": SECRET}),
        contextlib.chdir(folder),
    ):
        write_agent(tag, **agent)
        done = upshift(
            f"upgrade --agent {tag} --tag {tag} --candidate-model new --price old=2,8 --price new=1,4 {flags}"
        )
    assert done.code != 2, done.err
    assert json.loads(Path(folder, "runs", tag, "verdict.json").read_text())["verdict"] == verdict, done.out
    return done
