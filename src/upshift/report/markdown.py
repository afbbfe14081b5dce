"""`REPORT.md`: a result, short enough for a pull-request comment."""

import re
from collections.abc import Iterator

from upshift.differ.drift.finding import Finding
from upshift.report.drift import footprint_sentence, p_text
from upshift.report.outline import Item, Section, effort, headline, sections, subject
from upshift.verdict.result import Result
from upshift.words import clip, inert, listing

MOST_ITEMS = 12
MOST_ROWS = 20
LONGEST_LINE = 1000

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")
_AUTOLINK = re.compile(r"[@#](?=\w)|:(?=//)|(?<=\bwww)\.")
"""A comment would notify a person, or link to an issue or a site. A word joiner prevents that."""


def escape(text: str) -> str:
    """One line that renders as it reads."""
    return _AUTOLINK.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", inert(clip(text, LONGEST_LINE))))


def _code(text: str) -> str:
    line = inert(" ".join(text.splitlines()))
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def render_markdown(result: Result) -> str:
    blocks = [f"# {headline(result)}", escape(subject(result)), *map(escape, result.reasons)]
    drift = result.whole_drift
    if drift.findings:
        blocks += _section(Section("What changed in behaviour", [_finding(found) for found in drift.findings], True))
    blocks += [escape(sentence) for sentence in (*drift.notes, footprint_sentence(drift)) if sentence]
    for section in sections(result):
        blocks += _section(section)
    blocks += _cases(result)
    return "\n\n".join([*blocks, escape(f"{effort(result)}.")]) + "\n"


def _finding(found: Finding) -> Item:
    examples = [
        f"{side}: {text}"
        for side, text in (("Before", found.baseline_example), ("After", found.candidate_example))
        if text
    ]
    where = f"{found.feature}; {p_text(found.p_value)}; strongest in {listing(found.cases[:3])}"
    return Item(found.sentence, [*examples, where, *filter(None, [found.advice])])


def _section(section: Section) -> Iterator[str]:
    yield f"## {section.title}"
    lines = []
    for number, item in enumerate(section.items[:MOST_ITEMS], 1):
        bullet = f"{number}. " if section.numbered else "- "
        lines.append(bullet + escape(item.text) + (f" {_code(item.command)}" if item.command else ""))
        lines += [f"{' ' * len(bullet)}- {escape(detail)}" for detail in item.details[:4]]
    yield "\n".join(lines)
    if len(section.items) > MOST_ITEMS:
        yield f"And {len(section.items) - MOST_ITEMS} more, in report.html."


def _cases(result: Result) -> Iterator[str]:
    """The cases that need a look, those still broken first."""
    patched = {row.case_id: row for row in result.patched_comparison.cases} if result.patched_comparison else {}
    open_ = {*result.unrestored, *result.broken_by_patch_cases}
    rows = [row for row in result.comparison.cases if row.case_id in open_ or not row.label.startswith("stable")]
    if not rows:
        return
    rows.sort(key=lambda row: (row.case_id not in open_, row.label != "regressed"))
    table = [["case", "label", "baseline", "candidate", "p", *["patched"] * bool(patched)]]
    table.append(["---"] * len(table[0]))
    for row in rows[:MOST_ROWS]:
        table.append([escape(row.case_id), row.label, str(row.baseline), str(row.candidate), f"{row.p_value:.2g}"])
        table[-1] += [str(patched[row.case_id].candidate)] if patched else []
    yield "## Cases"
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in table)
    if len(rows) > MOST_ROWS:
        yield f"And {len(rows) - MOST_ROWS:,} more, in report.html."
