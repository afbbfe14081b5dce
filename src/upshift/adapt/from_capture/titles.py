"""What tells the cases apart, for their ids and for the report."""

import os
import re
import unicodedata
from collections.abc import Sequence

_WORDS_IN_ID = 5
_OPEN, _CLOSE = "<system-reminder>", "</system-reminder>"


def titles(messages: Sequence[str]) -> list[str]:
    """Each case's first message, without the reminders or the long template that an application puts before it."""
    worded = [_after_reminders(message).split() for message in messages]
    shared = len(os.path.commonprefix(worded))  # noqa: RUF071
    start = shared if shared >= _WORDS_IN_ID else 0
    return [" ".join(words[start:] or words) for words in worded]


def _after_reminders(message: str) -> str:
    return (message.rpartition(_CLOSE)[2].strip() if message.lstrip().startswith(_OPEN) else "") or message


def case_ids(messages: Sequence[str]) -> list[str]:
    width = max(2, len(str(len(messages))))
    return [f"{number:0{width}}-{_slug(title)}".rstrip("-") for number, title in enumerate(titles(messages), 1)]


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall(r"[a-z0-9]+", plain.replace("'", ""))[:_WORDS_IN_ID])[:40]
