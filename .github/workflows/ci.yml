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
        include:
          - { python: "3.11", script: .ci/run }
          - { python: "3.13", script: .ci/run, newest: "yes" }
          - { python: "3.11", script: .ci/oldest }
          - { python: "3.13", script: .ci/numba-next }
          - { python: "3.13", script: .ci/packaging }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash ${{ matrix.script }}
        env:
          NEWEST: ${{ matrix.newest }}
