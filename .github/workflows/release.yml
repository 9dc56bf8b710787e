# The tag sqlite-v0.1.1 releases agentexperience-sqlite 0.1.1, and nothing else.
name: Release

on:
  push:
    tags: ["*-v[0-9]*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/checks.yml

  versions:
    uses: ./.github/workflows/versions.yml

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install uv
      - name: Build the distribution that the tag names
        run: |
          package=${GITHUB_REF_NAME%-v*} version=${GITHUB_REF_NAME##*-v}
          uv build "packages/$package" --out-dir dist
          if [ ! -f "dist/agentexperience_$package-$version.tar.gz" ]; then
            echo "::error::packages/$package/pyproject.toml does not have version $version"
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/agentexperience_*
          if-no-files-found: error

  publish:
    needs: [checks, versions, build]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
