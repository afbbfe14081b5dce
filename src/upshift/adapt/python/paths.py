"""Paths, and the files that code reads. Only the repository's own files are ever opened."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from upshift.adapt.python.containers import NONE, present
from upshift.adapt.python.values import (
    Args,
    Const,
    PathName,
    Rest,
    Trail,
    Value,
    Wrapped,
    assuming,
    new_seq,
    string,
)

if TYPE_CHECKING:
    from upshift.adapt.python.machine import Machine

ROOT, HOME, WORKING = "/\ue000", "/\ue001", "/\ue002"
"""Stand-ins for folders that differ from machine to machine."""
STAND_IN = re.compile("/[\ue000-\ue002]")
LISTING = "listing"
"""In the path of a hole that stands for the files of a folder."""


def join(parts: Sequence[Value], kind: type[Const] = Const) -> Value | None:
    texts = [string(part) for part in parts]
    if None in texts or sum(len(text or "") for text in texts) > 1_000:
        return None
    whole = posixpath.normpath(posixpath.join("", *filter(None, texts)))
    return kind(whole, trail=Trail().plus(*(part.trail for part in parts)))


def part(path: PathName, name: str) -> Value | None:
    pure = PurePosixPath(path.value)
    if name == "parents":
        return new_seq(PathName(str(parent), trail=path.trail) for parent in pure.parents)
    if name in ("parent", "name", "stem", "suffix"):
        return (PathName if name == "parent" else Const)(str(getattr(pure, name)), trail=path.trail)
    return None


def locate(m: "Machine", path: str) -> str | None:
    """The file of the repository that a path names. A relative one is looked for from the script's folder upwards."""
    path = posixpath.normpath(path.replace("\\", "/").replace(WORKING, "."))
    if path.startswith("/"):
        inside = posixpath.relpath(path, ROOT)
        return inside if m.repo.has(inside) else None
    scripts = (frame.scope.source.path for frame in (m.frames[0], m.frame))
    tried = (posixpath.normpath(folder / path) for script in scripts for folder in PurePosixPath(script).parents)
    return next(filter(m.repo.has, tried), None)


def read(m: "Machine", path: Value) -> Value:
    if (name := string(path)) is None:
        return m.gap("a file whose name is not known")
    if name in m.written.slots:
        return assuming(present(m.written.slots[name]), f"{posixpath.basename(name)} holds what the code wrote to it")
    if (found := locate(m, name)) is None:
        return m.gap(f"the file {posixpath.basename(name)}, which is not in the repository")
    if (source := m.repo.source(found)) is None:
        return m.gap(f"the file {found}, which is not read: {m.repo.skipped[found]}")
    return Const(source.text, trail=Trail((source.cite(1),), path.trail.assumed))


def method(m: "Machine", path: Const, name: str, args: Args) -> Value | None:
    """What a method of `Path` gives. `os.path` has most of them too."""
    first, kind = args.get(0), type(path)
    match name:
        case "read_text" | "read_bytes":
            return read(m, path)
        case "write_text" if first:
            m.heap.write(m.written, path.value, first)
            return NONE
        case "open":
            return Wrapped("file", path)
        case "exists" | "is_file" | "is_dir" | "isfile" | "isdir":
            there = path.value in m.written.slots or locate(m, path.value) is not None
            absent = (f"there is no file {posixpath.basename(path.value)}",) * (not there)
            return Const(there, trail=Trail(assumed=absent))
        case "resolve" | "absolute" | "abspath" | "realpath" | "normpath" | "as_posix":
            return path
        case "expanduser":
            return kind(re.sub("^~", HOME, path.value), trail=path.trail)
        case "dirname" | "basename":
            return Const(getattr(posixpath, name)(path.value), trail=path.trail)
        case "joinpath" | "join":
            return join([path, *args.positional], kind)
        case "with_name" | "with_suffix" if (new := string(first)) is not None:
            stem = posixpath.splitext(path.value)[0] if name == "with_suffix" else f"{posixpath.dirname(path.value)}/"
            return PathName(stem + new, trail=path.trail)
        case "glob" | "rglob" | "iterdir":
            return listing(m)
    return None


def listing(m: "Machine") -> Value:
    return new_seq([Rest("what is loaded from the files of a folder", (LISTING,), trail=m.here)])
