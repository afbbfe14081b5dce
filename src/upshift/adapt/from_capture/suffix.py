"""Text that an application adds at the end of every request, and keeps out of the history."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from upshift.capture.threads import Step
from upshift.wire import Message

_SHORTEST_LEAD = 4


class Suffix:
    """It shows as the end of one request that the next does not send back."""

    def __init__(self, conversations: Sequence[Sequence[Step]]) -> None:
        pairs = [pair for steps in conversations for pair in pairwise(steps)]
        self._dropped = {step: _dropped(step, following) for step, following in pairs}
        found = list(self._dropped.values())
        self.text = found[0] if found and all(found) else ""
        self._lead = re.split(r"\d", os.path.commonprefix(found))[0] if self.text else ""  # noqa: RUF071

    def stripped(self, step: Step) -> list[Message]:
        """What `step` added to the conversation, without the suffix."""
        if not self.text or not step.added or step.added[-1].role not in ("user", "system"):
            return step.added
        *before, last = step.added
        mark = self._dropped.get(step) or (self._lead if len(self._lead) >= _SHORTEST_LEAD else "")
        if mark and mark in last.text:
            rest = last.text.rpartition(mark)[0].rstrip()
            return [*before, replace(last, text=rest)] if rest else before
        return before or [last]


def _dropped(step: Step, following: Step) -> str:
    sent = step.request.messages
    kept = following.request.messages[: -len(following.added) - 1]
    if not sent or not kept or sent[-1].role not in ("user", "system"):
        return ""
    if len(sent) == len(kept) + 1 and sent[-2].text == kept[-1].text:
        return sent[-1].text.strip()
    if len(sent) == len(kept) and sent[-1].text.startswith(kept[-1].text):
        return sent[-1].text.removeprefix(kept[-1].text).strip()
    return ""
