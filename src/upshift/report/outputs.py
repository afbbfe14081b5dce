"""The files in a tag's folder. `verdict.json` goes first and comes last, so it never stands beside stale ones."""

import shutil
from pathlib import Path

from upshift.files import storing, write_atomic
from upshift.recorder.stopped import COST_STOPPED_FILE
from upshift.redact import environment_secrets, scrub
from upshift.report.markdown import render_markdown
from upshift.verdict.evidence import Evidence
from upshift.verdict.export import PATCH_FILE, PATCHED_AGENT
from upshift.verdict.result import VERDICT_FILE, Result

DIFF_FILE = "diff.json"
MARKDOWN_FILE = "REPORT.md"


def clear_outputs(folder: Path) -> None:
    with storing(folder):
        for name in (VERDICT_FILE, COST_STOPPED_FILE, DIFF_FILE, MARKDOWN_FILE, PATCH_FILE):
            (folder / name).unlink(missing_ok=True)
        if (folder / PATCHED_AGENT).exists():
            shutil.rmtree(folder / PATCHED_AGENT)


def write_outputs(folder: Path, result: Result, evidence: Evidence) -> None:
    texts = {
        DIFF_FILE: result.comparison.model_dump_json(indent=1) + "\n",
        MARKDOWN_FILE: render_markdown(result),
        VERDICT_FILE: result.model_dump_json(indent=1) + "\n",
    }
    for name, text in texts.items():
        write_atomic(folder / name, scrub(text, environment_secrets()))
