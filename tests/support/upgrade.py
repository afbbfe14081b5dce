"""Upgrading the note-taking agent from the model `old` to the model `new`."""

from tests.support.cli import read, upshift
from tests.support.host import error
from tests.support.notes import good_model

UPGRADE = "upgrade --agent agent --candidate-model new --tag t"


def upgrade(flags="", *words):
    """The finished command, with its verdict.json as `result`."""
    done = upshift(f"{UPGRADE} {flags}", *words)
    assert done.code != 2, done.err
    done.result = read("runs/t/verdict.json")
    return done


def candidate(behave):
    """A host on which `old` does well, and so does `new` wherever `behave` returns None."""
    return lambda seen: (behave(seen) if seen.model == "new" else None) or good_model(seen)


def rejecting(name, message=None):
    return candidate(lambda seen: error(message or f"`{name}` is not supported.") if name in seen.body else None)


def patches(done):
    return [repair["description"] for repair in done.result["accepted_patches"]]


def told(seen, text):
    """Whether the prompt or a tool's description holds `text`."""
    setup = seen.request.setup
    return text in setup.system_prompt or any(text in f.get("description", "") for f in setup.functions.values())
