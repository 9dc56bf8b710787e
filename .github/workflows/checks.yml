name: Checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # One check installs from this repository's git URL.
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v2
      - name: Add the apt repository that has PostgreSQL 15
        run: sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
      - name: Install Chromium, which Ubuntu's apt offers only as a snap
        id: chromium
        uses: browser-actions/setup-chrome@v2
        with:
          install-dependencies: true
      - run: bash .ci/run --thorough
        env:
          AGENTEXPERIENCE_TEST_CHROMIUM: ${{ steps.chromium.outputs.chrome-path }}
