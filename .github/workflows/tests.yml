# The README's test command on the three systems. This workflow has not run yet.
name: tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  pytest:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The Python of Slicer 5.10 and 5.12.
          python-version: "3.12"
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest
