# Copy this to .github/workflows/, and set the values under `env`. As it stands it runs on the simulator, with no key,
# for an agent written by `upshift init my-agent`. docs/ci.md explains each part.
name: Model upgrade

on:
  workflow_dispatch:
  pull_request:
    paths: ["my-agent/**", ".github/workflows/upshift.yml"]

permissions:
  contents: read

concurrency:
  group: upshift-${{ github.ref }}
  cancel-in-progress: true

env:
  UPSHIFT: ./tools/upshift # what pip installs: a submodule or a copy of upshift, or a git+https URL with a commit
  AGENT: my-agent
  BASELINE: sim-5.5
  CANDIDATE: sim-5.6-sol
  TAG: ci
  # For both `run` and `upgrade`. A ceiling on cost needs a price for each model, and most real ones have a known one.
  FLAGS: --provider sim --price sim-5.5=1,8 --price sim-5.6-sol=1,8

jobs:
  record:
    # A pull request from a fork gets no secrets.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$UPSHIFT"
      - name: Run one shard on both models
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          read -ra flags <<< "$FLAGS --shard $SHARD --max-cost-usd 2"
          upshift run --agent "$AGENT" "${flags[@]}" --model "$BASELINE" --run-id "$TAG-baseline"
          upshift run --agent "$AGENT" "${flags[@]}" --model "$CANDIDATE" --run-id "$TAG-candidate"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: runs
          overwrite: true

  verdict:
    needs: record
    # `upgrade` runs whatever a failed shard left out.
    if: ${{ !cancelled() && needs.record.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$UPSHIFT"
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - name: Merge the shards
        # One after the other, since each has a manifest.json of the same name.
        run: |
          mkdir -p runs shards
          find shards -type d \( -name "$TAG-baseline" -o -name "$TAG-candidate" \) -prune -exec cp -R {} runs/ \;
      - name: Decide, and repair what regressed
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          read -ra flags <<< "$FLAGS --retry-errored --max-cost-usd 25"
          upshift upgrade --agent "$AGENT" "${flags[@]}" --tag "$TAG" \
            --baseline-model "$BASELINE" --candidate-model "$CANDIDATE"
      - name: Write the job's summary
        if: ${{ !cancelled() && hashFiles('runs/*/REPORT.md') != '' }}
        run: cat "runs/$TAG/REPORT.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: upshift
          path: runs
          overwrite: true
      - name: Comment on the pull request
        if: ${{ !cancelled() && github.event_name == 'pull_request' && hashFiles('runs/*/REPORT.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: gh pr comment "$PULL_REQUEST" --body-file "runs/$TAG/REPORT.md"
