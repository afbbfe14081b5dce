"""A result as sections of plain text, which the terminal, Markdown and HTML each set in their own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from upshift.verdict.result import AcceptedPatch, Break, Result, Verdict
from upshift.words import dollars, listing, plural


@dataclass(frozen=True)
class Item:
    text: str
    details: Sequence[str] = ()
    command: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    items: list[Item] = field(default_factory=list)
    numbered: bool = False


def headline(result: Result) -> str:
    drift = f"; behaviour changed in {plural(len(result.drift), 'way')}" if result.drift else ""
    return f"{result.verdict}{drift}{' (SIMULATED)' * result.simulated}"


def subject(result: Result) -> str:
    return f"{result.agent}: {result.baseline_model} to {result.candidate_model}; {result.origin}"


def effort(result: Result) -> str:
    return f"{plural(result.episodes, 'episode')}, cost {dollars(result.cost_usd)}"


def sections(result: Result) -> list[Section]:
    """What follows the verdict, its reasons and the drift. Empty sections are left out."""
    broke = {Verdict.BASELINE_BROKEN: "Why the baseline fails"}.get(result.verdict, "What broke")
    fixed = "The partial patch" if result.patch_is_partial else "What fixed it"
    tried = [a for a in result.attempts if a.status != "kept" and result.verdict is not Verdict.SAFE_WITH_PATCH]
    found = [
        Section(broke, [_break(entry) for entry in result.breaks]),
        Section(fixed, [_repair(repair) for repair in result.accepted_patches], numbered=True),
        Section("Still broken with it", [_break(entry) for entry in result.still_broken]),
        Section("Tried", [Item(attempt.description, [f"{attempt.status}: {attempt.why}"]) for attempt in tried]),
        Section("Other cases", list(_other_cases(result))),
        Section("Limits", [Item(limit) for limit in result.limits]),
        Section("Next", [Item(step.text, command=step.command) for step in result.next_steps], numbered=True),
    ]
    return [section for section in found if section.items]


def _break(found: Break) -> Item:
    how = " The checks on the outcome still pass." * found.how_only
    where = listing(found.cases, 2) if len(found.cases) <= 3 else plural(len(found.cases), "case")
    return Item(
        f"{found.summary}, in {where}.{how}",
        [*filter(None, (f"{found.example_case}: {found.example}", found.diagnosis))],
    )


def _repair(repair: AcceptedPatch) -> Item:
    gain = f" (restores {plural(len(repair.restored), 'case')})" if repair.restored else ""
    return Item(repair.description + gain, [*filter(None, [repair.disclosure]), *repair.advice])


def _other_cases(result: Result) -> Iterator[Item]:
    for label, cases in (("Flaky", result.flaky), ("Improved", result.improved)):
        if cases:
            yield Item(f"{label}: {listing(cases)}.")
