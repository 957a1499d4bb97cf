# Starts your bot in the job and calls it there, with no server. Copy this to .github/workflows/, and set the
# variable TALKOVER_SOURCE to where talkover installs from (git+https://…@COMMIT).
name: barge-in
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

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
      - name: Keep the voices and rendered audio
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/huggingface
            ~/.cache/talkover
          key: talkover-audio-${{ hashFiles('talkover.yaml') }}
          restore-keys: talkover-audio-
      # Only passing builds of main save the database, so its latest run is the baseline.
      # Until there is one, a build is gated by the matrix's limits alone.
      - uses: actions/cache/restore@v4
        with:
          path: .talkover/talkover.db*
          key: talkover-main-${{ github.run_id }}
          restore-keys: talkover-main-
      - name: Start the bot  # Yours in place of the example, on the port that talkover.yaml names.
        run: |
          uv run --script pipecat_bot.py --port 8765 >bot.log 2>&1 &
          curl --silent --output /dev/null --retry 150 --retry-delay 2 --retry-connrefused http://127.0.0.1:8765/
      - name: Call it
        run: >-
          exec talkover run talkover.yaml --baseline latest
          --junit talkover.xml --html talkover.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        if: github.ref == 'refs/heads/main'
        with:
          path: .talkover/talkover.db*
          key: talkover-main-${{ github.run_id }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: talkover
          path: |
            talkover.xml
            talkover.html
            bot.log
