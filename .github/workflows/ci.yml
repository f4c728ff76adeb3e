name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, .ci/numba-next, .ci/packaging]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: bash ${{ matrix.script }}

  # The README's two commands. Python 3.15 has no cvxopt or onnxruntime, so their tests skip.
  latest-python:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: python3 -m venv .venv && .venv/bin/pip install . && .venv/bin/python examples/quickstart.py
      - run: .venv/bin/pip install ".[dev]" && .venv/bin/pytest
