"""A result, in a terminal."""

from pathlib import Path

from upshift.report.drift import show_drift
from upshift.report.outline import Section, effort, headline, sections, subject
from upshift.report.screen import Screen
from upshift.verdict.result import Result

MOST_ITEMS = 8


def show_result(result: Result, folder: Path) -> None:
    screen = Screen()
    style = {0: "bold green", 1: "bold red"}.get(result.verdict.exit_code, "bold yellow")
    screen.line()
    screen.line(headline(result), style)
    screen.line(subject(result), "dim")
    for reason in result.reasons:
        screen.line(reason, indent=2)
    show_drift(screen, result.whole_drift)
    for section in sections(result):
        show_section(screen, section)
    screen.line()
    screen.line(f"{headline(result)}. {effort(result)}. Reports: {folder}/", style)


def show_section(screen: Screen, section: Section) -> None:
    screen.heading(section.title)
    shown = section.items if section.numbered or section.title == "Limits" else section.items[:MOST_ITEMS]
    for number, item in enumerate(shown, 1):
        bullet = f"{number}. " if section.numbered else "- "
        screen.line(item.text, indent=2, bullet=bullet)
        for detail in item.details:
            screen.line(detail, "dim", indent=2 + len(bullet))
        if item.command:
            screen.command(item.command, indent=2 + len(bullet))
    if more := len(section.items) - len(shown):
        screen.line(f"and {more} more, in report.html", "dim", indent=4)
