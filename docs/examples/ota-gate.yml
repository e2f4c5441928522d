# Copy to .github/workflows/. It tests ota/session.yaml each night and on each pull request, and compares the
# run with the last one that passed on the default branch.
name: Over-the-air gate

on:
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # Set the repository variable OTA_HARNESS_SOURCE to git+https://HOST/OWNER/ota-harness@COMMIT.
      - name: Install
        env:
          SOURCE: ${{ vars.OTA_HARNESS_SOURCE }}
        run: pip install "ota-harness[onnx] @ $SOURCE"

      - name: Fetch the baseline
        uses: actions/cache/restore@v4
        with:
          path: baseline
          key: ota-baseline-${{ github.run_id }}
          restore-keys: ota-baseline-

      - name: Run the session
        env:
          MODEL_TOKEN: ${{ secrets.MODEL_TOKEN }} # only for a model behind a URL
        run: harness run ota/session.yaml --out run --unattended

      - name: Compare with the baseline
        if: ${{ !cancelled() && hashFiles('baseline/results.json') != '' && hashFiles('run/results.json') != '' }}
        run: harness report run --against baseline

      - name: Summarise
        if: ${{ !cancelled() && hashFiles('run/summary.md') != '' }}
        run: cat run/*.md >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ota-report
          path: |
            run/report.html
            run/results.json
            run/clips.csv
            run/*.xml

      - name: Make this run the baseline
        if: ${{ github.event_name != 'pull_request' }}
        run: mkdir -p baseline && cp run/results.json run/clips.csv baseline/
      - uses: actions/cache/save@v4
        if: ${{ github.event_name != 'pull_request' }}
        with:
          path: baseline
          key: ota-baseline-${{ github.run_id }}
