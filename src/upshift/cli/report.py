"""upshift report"""

from typing import Annotated

import typer

from upshift.cli import options as o


def report(
    tag: Annotated[str, typer.Argument(metavar="TAG")],
    runs_root: o.RunsRoot = o.RUNS,
    as_json: o.AsJson = False,
) -> None:
    """Show an upgrade's verdict again."""
    from upshift.cli.output import print_json
    from upshift.report.terminal import show_result
    from upshift.verdict.result import read_result

    folder = runs_root / o.parse_name("TAG", tag)
    result = read_result(folder)
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        show_result(result, folder)
