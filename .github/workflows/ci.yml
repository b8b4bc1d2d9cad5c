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
        with:
          fetch-depth: 0 # test-upgrade builds the last release.
      - run: rustup toolchain install # The one in rust-toolchain.toml.
      # The tasks fetch PostgreSQL from conda-forge with the runner's conda.
      - name: Put conda on PATH
        run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - uses: Swatinem/rust-cache@v2
        with:
          key: pg${{ matrix.pg }}
          workspaces: . -> target/pg${{ matrix.pg }}
      - run: make lint
      - run: make test
      - run: make test-upgrade
      - run: make test-budget
        if: matrix.pg == 18
      - run: make test-package
      - uses: actions/upload-artifact@v4
        with:
          name: pglockext-pg${{ matrix.pg }}
          path: dist/

  assertions:
    name: PostgreSQL ${{ matrix.pg }} with assertions
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        pg: [14, 15, 16, 17, 18]
    env:
      PG: ${{ matrix.pg }}
      PG_MIRROR: https://ftp.postgresql.org/pub/source
      PROFILE: dev
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install
      - run: make test-upstream
      - run: make test-assert test-counts
        if: matrix.pg == 18

  miri:
    name: Miri
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install nightly --profile minimal --component miri,rust-src
      - run: make test-miri
