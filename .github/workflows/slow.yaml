name: slow
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  slow:
    strategy:
      fail-fast: false
      matrix:
        target: [test-slow, install-check]
    runs-on: ubuntu-latest
    timeout-minutes: 240
    container:
      image: golang:1.26-bookworm
      options: --privileged
    env:
      CI: "true"
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make ${{ matrix.target }}
