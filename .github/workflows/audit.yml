name: Dependency audit

on:
  schedule:
    - cron: "17 5 * * 1"
  pull_request:
    paths: ["**/pyproject.toml"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install pip-audit uv
      - name: List what the bundle installs, which is what every distribution needs
        run: uv pip compile pyproject.toml --all-extras --output-file "$RUNNER_TEMP/pins.txt"
      - run: pip-audit --strict --disable-pip --no-deps --requirement "$RUNNER_TEMP/pins.txt"
