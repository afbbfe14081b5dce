"""upshift upgrade"""

from typing import Annotated

import typer

from upshift.cli import options as o


def _text(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help)


def upgrade(
    candidate_model: o.CandidateModel,
    agent: o.Agent = None,
    baseline_model: Annotated[str | None, _text("MODEL", "The model in use. [default: agent.json's]")] = None,
    baseline_run: Annotated[str | None, _text("RUN", "Compare with this recorded run, and call no baseline.")] = None,
    tag: Annotated[str | None, _text("NAME", "Names the records. The same tag resumes. [default: AGENT-MODEL]")] = None,
    provider: o.Provider = None,
    endpoint: o.Endpoint = None,
    candidate_provider: Annotated[str | None, _text("NAME", "Another provider, for the candidate alone.")] = None,
    candidate_base_url: o.CandidateBaseUrl = None,
    n: o.Reps = 5,
    max_n: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most reps that a case in doubt gets.")
    ] = None,
    budget: o.Budget = 24,
    no_repair: Annotated[bool, typer.Option("--no-repair", help="Compare, and try no repair.")] = False,
    repair_model: Annotated[
        str | None, _text("MODEL", "Let this model propose edits once the playbook is spent.")
    ] = None,
    repair_provider: Annotated[str | None, _text("NAME", "Its provider. [default: the candidate's]")] = None,
    fail_on_drift: Annotated[bool, typer.Option("--fail-on-drift", help="Count drift as a regression.")] = False,
    allow_drift: Annotated[list[str] | None, _text("FEATURE", "Accept this drift all the same. Repeatable.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the episodes, cost and reach. Call no model.")
    ] = False,
    workers: o.Workers = None,
    flex: o.Flex = False,
    max_cost_usd: o.MaxCost = None,
    price: o.Price = None,
    retry_errored: o.RetryErrored = False,
    allow_runner: o.AllowRunner = False,
    allow_in_place: o.AllowInPlace = False,
    patch: o.Patch = None,
    runs_root: o.RunsRoot = o.RUNS,
    quiet: o.Quiet = False,
    as_json: o.AsJson = False,
) -> None:
    """Run the cases on both models, repair what regressed, and give a verdict.

    Exits 0 for SAFE or SAFE WITH PATCH, 1 for STAY PINNED or BASELINE_BROKEN, and 3 for INCONCLUSIVE or the ceiling.
    """
    from upshift import upgrade as pipeline
    from upshift.cli import planning, session
    from upshift.cli.output import print_json
    from upshift.cli.progress import Progress
    from upshift.report.estimated import show_estimate
    from upshift.report.terminal import show_result
    from upshift.runner.native.consent import RunnerFlags
    from upshift.runner.runner import Hosts, Options
    from upshift.verdict.estimate import estimate

    session.load_env()
    options = Options(runs_root, n, max_n, flex, o.parse_ceiling(max_cost_usd), o.parse_prices(price), retry_errored)
    flags = RunnerFlags(allow_runner, allow_in_place, patch, runs_root, flex)
    with Progress(quiet) as progress:
        source, hosts = session.open_source(agent, endpoint, workers, progress, flags), Hosts()
        planner = planning.Planner(source, hosts, options, progress)
        baseline = planner.baseline(provider, baseline_model, baseline_run)
        candidate = planner.candidate(baseline, candidate_provider or provider, candidate_model, candidate_base_url)
        plan = pipeline.Plan(
            tag=o.parse_name("--tag", tag if tag is not None else o.name_from(source.suite.name, candidate.model)),
            baseline=baseline,
            candidate=candidate,
            budget=0 if no_repair else budget,
            adviser=planner.adviser(candidate, repair_provider, repair_model, repairing=bool(budget) and not no_repair),
            allowed_drift=planner.allowed_drift(fail_on_drift, allow_drift or []),
        )
        if dry_run:
            expected = estimate(source, hosts, plan.tag, baseline, candidate, options)
            return print_json(expected.model_dump(mode="json")) if as_json else show_estimate(expected)
        result = session.run_to_end(pipeline.upgrade(source, hosts, plan, options, progress))
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        show_result(result, runs_root / plan.tag)
    raise typer.Exit(result.verdict.exit_code)
