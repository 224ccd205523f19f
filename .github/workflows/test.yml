name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      NUMBA_CACHE_DIR: ${{ github.workspace }}/build/numba
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Both caches check their entries against the sources, so an older commit's still helps.
      - name: Keep the compiled kernels and mypy's cache
        uses: actions/cache@v4
        with:
          path: |
            build/numba
            .mypy_cache
          key: ${{ runner.os }}-${{ hashFiles('constraints.txt') }}-${{ github.sha }}
          restore-keys: ${{ runner.os }}-${{ hashFiles('constraints.txt') }}-
      - name: Install the CPU build of torch
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps --index-url https://download.pytorch.org/whl/cpu \
            "$(grep '^torch==' constraints.txt)"
      - run: make test
