# Copy this file to .github/workflows/. It tests ota/session.yaml each night and on each pull request, and
# compares the run with the last one that passed on the default branch.
#
# The comparison fails when there is no baseline. To make the first one, or a new one after you have changed
# the session, run this workflow by hand on the default branch and tick `new_baseline`.
name: Over-the-air gate

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Make this run the baseline without comparing it
        type: boolean

permissions:
  contents: read

env:
  # Fill this in here. A pull request from a fork cannot read the repository's variables.
  OTA_HARNESS_SOURCE: git+https://HOST/OWNER/ota-harness@COMMIT

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        run: pip install "ota-harness[onnx] @ $OTA_HARNESS_SOURCE"

      # Any pull request can read this cache. It holds your clips' file names and labels, but no audio.
      - name: Fetch the baseline
        uses: actions/cache/restore@v4
        with:
          path: baseline
          key: ota-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ota-baseline-

      - name: Run the session
        env:
          # Only a model behind a URL needs this. Forks get no secrets, so they cannot test such a model.
          MODEL_TOKEN: ${{ secrets.MODEL_TOKEN }}
        run: harness run ota/session.yaml --out run --unattended

      - name: Compare with the baseline
        if: ${{ !cancelled() && !inputs.new_baseline && hashFiles('run/results.json') != '' }}
        run: harness report run --against baseline

      - name: Summarise
        if: ${{ !cancelled() && hashFiles('run/summary.md') != '' }}
        run: cat run/*.md >> "$GITHUB_STEP_SUMMARY"

      # Whoever can read the repository can download this. It leaves out report.html, which holds your audio.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ota-verdicts
          path: |
            run/*.md
            run/*.xml

      - name: Make this run the baseline
        if: ${{ github.event_name != 'pull_request' }}
        run: mkdir -p baseline && cp run/results.json run/clips.csv baseline/
      - uses: actions/cache/save@v4
        if: ${{ github.event_name != 'pull_request' }}
        with:
          path: baseline
          key: ota-baseline-${{ github.run_id }}-${{ github.run_attempt }}
