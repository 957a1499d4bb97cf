# Has a talkover server call an agent that it can reach. Copy this to .github/workflows/. Set the variable
# TALKOVER_SOURCE to where talkover installs from (git+https://…@COMMIT), the variable TALKOVER_SERVER, and the
# secret TALKOVER_TOKEN (a write token). Add this line to talkover.yaml:  labels: {branch: "${BRANCH}"}
name: barge-in
# Builds of main are the baseline of pull requests. Until one has finished, they are not checked for regression.
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: barge-in-${{ github.ref }}
  cancel-in-progress: true

jobs:
  talkover:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv tool install --python 3.12 "$SOURCE"
        env:
          SOURCE: ${{ vars.TALKOVER_SOURCE }}
      # `exec` lets a cancelled job's signal reach talkover, which then cancels the run on the server.
      - run: >-
          exec talkover run talkover.yaml --server "$SERVER" --baseline latest:branch=main
          --junit talkover.xml --json talkover.json --markdown "$GITHUB_STEP_SUMMARY"
        env:
          SERVER: ${{ vars.TALKOVER_SERVER }}
          TALKOVER_TOKEN: ${{ secrets.TALKOVER_TOKEN }}
          BRANCH: ${{ github.ref_name }}  # main, or 12/merge
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: talkover
          path: |
            talkover.xml
            talkover.json
