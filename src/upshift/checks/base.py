"""What every check has."""

from typing import Annotated, Any, ClassVar, Literal

import regex
from pydantic import AfterValidator, BaseModel, ConfigDict

from upshift import jsontext
from upshift.episode import CheckResult, Episode
from upshift.errors import HarnessError
from upshift.words import clip

REGEX_TIMEOUT_S = 2.0


class BaseCheck(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    aspect: ClassVar[Literal["outcome", "how"]] = "outcome"

    type: str
    severity: Literal["error", "warn"] = "error"
    """A `warn` check is reported, and does not fail a rep."""
    description: str = ""

    def fault(self, episode: Episode) -> str | None:
        """What is wrong with the episode, or None."""
        raise NotImplementedError

    def result(self, episode: Episode) -> CheckResult:
        fault = self.fault(episode)
        return CheckResult(
            type=self.type,
            passed=fault is None,
            detail=fault or "",
            severity=self.severity,
            aspect=self.aspect,
            tool=getattr(self, "name", None),
            retrieval=getattr(self, "retrieval", False),
        )


def _valid_path(path: str) -> str:
    jsontext.parse_path(path)
    return path


def _valid_regex(pattern: str) -> str:
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{clip(pattern)!r} is not a regular expression ({error})") from None
    return pattern


StatePath = Annotated[str, AfterValidator(_valid_path)]
Regex = Annotated[str, AfterValidator(_valid_regex)]


def matches(pattern: str, text: str, flags: int = 0) -> list[str]:
    """Every match of a user's pattern, which gets a time limit."""
    try:
        return [match[0] for match in regex.finditer(pattern, text, flags, timeout=REGEX_TIMEOUT_S, concurrent=True)]
    except TimeoutError:
        raise HarnessError(
            f"the regular expression {clip(pattern)!r} ran for more than {REGEX_TIMEOUT_S:g} s. "
            "Simplify it: nested repeats such as (a+)+ are the usual cause."
        ) from None


def show(value: Any) -> str:
    return clip(jsontext.compact(value))
