"""The demos, through the whole pipeline."""

import shlex
import subprocess

from tests.support.cli import read, upshift


def follow(printed, starting):
    """The words of the command that was printed as the next step."""
    return next(shlex.split(line) for line in printed.splitlines() if line.strip().startswith(starting))


def test_the_flight_demo_is_repaired_and_its_next_steps_work():
    subprocess.run(["git", "init", "-q"], check=True)
    done = upshift(*follow(upshift("init my-agent").out, "upshift upgrade")[1:])
    result = read("runs/demo/verdict.json")
    assert (done.code, result["verdict"], result["simulated"]) == (0, "SAFE WITH PATCH", True)
    assert (len(result["regressed"]), result["cases_total"], result["unrestored"]) == (36, 38, [])
    assert [patch["repair_type"] for patch in result["accepted_patches"]] == [
        "endpoint",
        "tool_schema",
        "prompt",
        "prompt",
    ]
    assert upshift(*follow(done.out, "upshift verify-patch")[1:]).code == 0
    subprocess.run(follow(done.out, "git apply"), check=True)
    assert read("my-agent/agent.json")["endpoint"] == "responses"


def test_the_shop_demo_shows_three_breaks_and_is_repaired():
    upshift(*follow(upshift("init shop --provider anthropic").out, "upshift upgrade")[1:])
    result = read("runs/demo-fable/verdict.json")
    assert (result["verdict"], len(result["regressed"]), len(result["breaks"])) == ("SAFE WITH PATCH", 14, 3)
    assert [len(patch["restored"]) for patch in result["accepted_patches"]] == [6, 4, 4]


def test_a_candidate_that_passes_every_check_still_shows_its_drift():
    upshift("init a")
    done = upshift("upgrade --agent a --provider sim --baseline-model sim-5.5 --candidate-model sim-5.6-luna --tag t")
    assert done.code == 0 and "SAFE; behaviour changed in 3 ways" in done.out and "`max_price`" in done.out
