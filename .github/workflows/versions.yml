# checks.yml runs everything on Python 3.14, with PostgreSQL 15 and 18. This adds 3.15 and the lowest dependencies.
name: Versions

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  tests:
    name: Python ${{ matrix.python }}, ${{ matrix.resolution }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        include:
          - python: "3.15"
            resolution: highest
          - python: "3.14"
            resolution: lowest-direct
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install uv
      - run: bash .ci/versions ${{ matrix.python }} ${{ matrix.resolution }}
