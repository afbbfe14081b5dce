"""Remedies for an error about a tool's schema. An error names one tool, and each remedy mends them all."""

import re
from collections.abc import Iterator
from typing import Any

from upshift.edits import EditSchema
from upshift.jsontext import Json, dig
from upshift.repair.complaint import Complaint
from upshift.repair.remedy import Loss, Remedy, remedy

Path = tuple[str | int, ...]

_STRUCTURE = {"type", "properties", "required", "items", "description", "anyOf", "$ref", "$defs"}
_REFUSED = r"unknown|unrecogni[sz]ed|not (supported|permitted|allowed)|unsupported|extra inputs|cannot|remove"


def _subschemas(schema: Any, path: Path) -> Iterator[tuple[Path, Json]]:
    if not isinstance(schema, dict):
        return
    yield path, schema
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            children: Any = value.items()
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems") and isinstance(value, list):
            children = enumerate(value)
        else:
            yield from _subschemas(value if key in ("items", "additionalProperties") else None, (*path, key))
            continue
        for step, child in children:
            yield from _subschemas(child, (*path, key, step))


def mend_schemas(complaint: Complaint) -> Iterator[Remedy]:
    functions = complaint.sent.functions
    text = f"{complaint.error.param or ''} {complaint.text}"
    if not re.search(r"schema|\btools?[.\[]|\bstrict\b|function.?declaration|\bparameters\.|\bkeyword", text, re.I):
        return
    nodes = [
        (name, *node) for name, f in functions.items() for node in _subschemas(f.get("parameters"), ("parameters",))
    ]
    objects = [(name, path, node) for name, path, node in nodes if node.get("type") == "object"]
    refused = bool(complaint.says(_REFUSED))

    def offer(loss: Loss, name: str, edits: list[EditSchema], disclosure: str = "") -> Iterator[Remedy]:
        if edits:
            yield remedy(complaint, loss, name, *edits, disclosure=disclosure)

    def mentions(word: str) -> bool:
        return bool(re.search(rf"(?<![\w$]){re.escape(word)}(?!\w)", text))

    if mentions("properties"):
        bare = [EditSchema(tool=t, path=(*p, "properties"), value={}) for t, p, n in objects if "properties" not in n]
        yield from offer(Loss.NONE, "add-properties", bare)
    if mentions("items"):
        arrays = [(t, p) for t, p, n in nodes if n.get("type") == "array" and "items" not in n]
        yield from offer(Loss.NONE, "add-items", [EditSchema(tool=t, path=(*p, "items"), value={}) for t, p in arrays])
    if mentions("additionalProperties"):
        strict = {name for name, function in functions.items() if function.get("strict")} or set(functions)
        open_ = [(t, p) for t, p, n in objects if t in strict and n.get("additionalProperties") is not False]
        edits = [EditSchema(tool=t, path=(*p, "additionalProperties"), value=False) for t, p in open_]
        yield from offer(Loss.NEAREST, "close-objects", edits, "Arguments may no longer hold keys that are not listed.")
    for keyword in dict.fromkeys(
        key for _, _, node in nodes for key in node if key not in _STRUCTURE and mentions(key)
    ):
        edits = [EditSchema(tool=t, path=(*p, keyword), drop=True) for t, p, node in nodes if keyword in node]
        note = f"The schemas lose {keyword}: check it in your tool's code."
        yield from offer(Loss.NEAREST if refused else Loss.SETTING, "drop-keyword", edits, note)

    unenforced = "Arguments are no longer forced to fit the schema: validate them in your tool's code."
    if mentions("strict") and refused:
        edits = [EditSchema(tool=name, path=("strict",), drop=True) for name, f in functions.items() if "strict" in f]
        yield from offer(Loss.NEAREST, "drop-strict", edits, unenforced)
    edits = [EditSchema(tool=name, path=("strict",), value=False) for name, f in functions.items() if f.get("strict")]
    yield from offer(Loss.SETTING, "not-strict", edits, unenforced)

    if mentions("required"):
        edits = []
        for tool, path, node in objects:
            if optional := [key for key in node.get("properties") or () if key not in (node.get("required") or ())]:
                for key in optional:
                    if isinstance(kind := dig(node, "properties", key, "type"), str):
                        edits.append(
                            EditSchema(tool=tool, path=(*path, "properties", key, "type"), value=[kind, "null"])
                        )
                edits.append(EditSchema(tool=tool, path=(*path, "required"), value=list(node["properties"])))
        yield from offer(
            Loss.SETTING, "require-all", edits, "Optional arguments now arrive as null: your tools must accept that."
        )
