name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: PostgreSQL ${{ matrix.pg }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        pg: [14, 15, 16, 17, 18]
    env:
      PG: ${{ matrix.pg }}
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
      # The tasks fetch PostgreSQL from conda-forge with the runner's conda.
      - name: Put conda on PATH
        run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - uses: Swatinem/rust-cache@v2
        with:
          key: pg${{ matrix.pg }}
          workspaces: . -> target/pg${{ matrix.pg }}
      - run: make lint
      - run: make test
      - run: make test-package
      - uses: actions/upload-artifact@v4
        with:
          name: pglockext-pg${{ matrix.pg }}
          path: dist/
