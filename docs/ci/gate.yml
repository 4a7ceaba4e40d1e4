# Copy to .github/workflows/retry-coverage-gate.yml, and replace OWNER and VERSION.
name: Retry coverage gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: OWNER/retry-coverage@VERSION
        with:
          baseline: baseline.toml
