"""Running the command."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from upshift.cli import main


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def upshift(*words):
    """Run the command in this process. A first argument is split at spaces."""
    arguments = [*str(words[0]).split(), *map(str, words[1:])]
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["upshift", *arguments]),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.dict("os.environ"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Done(code, out.getvalue(), err.getvalue())


def start(*words, **options):
    """Start the command as a process of its own."""
    arguments = [*str(words[0]).split(), *map(str, words[1:])]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", "upshift", *arguments], **pipes | options)


def read(path):
    return json.loads(Path(path).read_text())
