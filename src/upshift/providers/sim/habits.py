"""How a simulated model strays from its plan, and the instructions that stop it."""

import functools
import re
from typing import Literal

from upshift.wire import Request

Habit = Literal[
    "duplicate_call",
    "over_acting",
    "skip_tool",
    "serial_calls",
    "skip_retrieval",
    "empty_arguments",
    "markdown",
    "long_answers",
]

_NOT = r"\b(?:never|do not|don['\u2019]t|must not|avoid)"
_GAP = r"\b[^.;]{0,40}\b"
_UNNEGATED = rf"(?:^|[.;:,])(?![ *-]{{0,4}}{_NOT})[^.;:,]*\b"

_PHRASES: dict[Habit, tuple[str, ...]] = {
    "duplicate_call": (
        rf"\bcall{_GAP}(?:exactly|only|just|at most) once",
        rf"{_NOT} (?:repeat|duplicat)\w*{_GAP}calls?\b",
        rf"{_NOT} call\w*{_GAP}(?:twice|more than once)",
        r"\bno (?:duplicate|repeated) (?:tool )?calls",
    ),
    "over_acting": (
        _UNNEGATED + r"stop (?:calling|using) (?:the |any )?tools",
        r"\bno (?:more|further|other) tool(?:s| calls)",
        rf"{_NOT} (?:call|use|make) (?:any )?(?:more|further|other) (?:tools|tool calls|calls)",
    ),
    "skip_tool": (
        rf"{_NOT} (?:invent|fabricat|mak\w+ up)",
        rf"{_NOT} (?:claim|report|say){_GAP}(?:unless|until|without){_GAP}tool",
        r"\bmust call this tool",
    ),
    "serial_calls": (_UNNEGATED + r"(?:in parallel|parallel (?:tool )?calls|in (?:the same|one|a single) turn)",),
    "skip_retrieval": (
        rf"{_NOT} (?:answer|reply|rely)\w* (?:from|on) (?:your )?(?:memory|own knowledge)",
        _UNNEGATED + rf"(?:look|search|call this){_GAP}before (?:you answer|you reply|answering|replying)",
    ),
    "empty_arguments": (
        _UNNEGATED + rf"(?:omit|leave out){_GAP}(?:optional|unused){_GAP}(?:argument|parameter|field)",
        rf"{_NOT} (?:fill|send|pass|set)\w*{_GAP}(?:optional|empty){_GAP}(?:argument|parameter|field|value)",
    ),
    "markdown": (
        rf"(?:\bno|\bwithout|{_NOT}(?: use| write)?) markdown",
        _UNNEGATED + r"(?:write|use|(?:write|answer|reply|respond) in) plain text",
    ),
    "long_answers": (
        rf"\bkeep{_GAP}(?:answer|repl|response)\w*{_GAP}(?:brief|short|concise|sentences?)\b",
        _UNNEGATED + r"(?:be (?:brief|concise)|(?:answer|reply|respond) (?:briefly|concisely))",
    ),
}


@functools.lru_cache(maxsize=1024)
def addressed(text: str) -> frozenset[Habit]:
    """The habits that a prompt or a tool's description tells the model to drop."""
    line = " ".join(text.lower().split())
    return frozenset(habit for habit, phrases in _PHRASES.items() if any(re.search(p, line) for p in phrases))


def remaining(habits: frozenset[Habit], request: Request) -> frozenset[Habit]:
    """The habits that neither the prompt nor the parameters stop."""
    if not habits:
        return habits
    setup = request.setup
    # An agent without a system prompt may carry its instructions in the first user turn.
    left = habits - addressed(setup.system_prompt or "".join(message.text for message in request.messages[:1]))
    if "skip_retrieval" in left and setup.get("reasoning_effort") in ("high", "xhigh", "max"):
        left -= {"skip_retrieval"}
    if "long_answers" in left and setup.get("verbosity") == "low":
        left -= {"long_answers"}
    return left
