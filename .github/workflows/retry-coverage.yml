name: Retry coverage

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  RETRY_COVERAGE_CONFIG: examples/retry-coverage.toml

jobs:
  record:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      matrix:
        shard: [1, 2]
    env:
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-nextest
      - run: cargo install --locked --path coverage-cli
      # The skipped tests limit the size of files, so their programs cannot be recorded.
      - run: >-
          retry-coverage run -o "shard-$SHARD.csv.gz" --
          cargo nextest run -p retry-coverage-examples --partition "count:$SHARD/$SHARDS"
          -- --skip leaves_nothing
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.csv.gz
          retention-days: 7

  gate:
    # GitHub counts a skipped job as passed, so this one runs, and fails, if a shard failed.
    if: ${{ !cancelled() && github.event_name == 'pull_request' }}
    needs: record
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - if: needs.record.result != 'success'
        run: echo "::error::A shard failed, so coverage is unknown." && exit 1
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - uses: ./
        with:
          csv: shard-*.csv.gz
          baseline: examples/baseline.toml

  publish:
    # Only if every shard passed: a run that lacks one would look better than it is.
    if: github.event_name != 'pull_request'
    needs: record
    runs-on: ubuntu-latest
    timeout-minutes: 15
    concurrency: retry-coverage-site
    permissions:
      contents: write # for the branch that keeps the history
    env:
      BRANCH: retry-coverage-site
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: cargo install --locked --path coverage-cli
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - run: retry-coverage merge shard-*.csv.gz -o out.csv.gz
      - run: retry-coverage report out.csv.gz --github
      - uses: actions/checkout@v6
        with:
          path: retry-coverage-site
          fetch-depth: 0
      - name: Restore the site
        working-directory: retry-coverage-site
        run: git switch "$BRANCH" || git switch --orphan "$BRANCH"
      - run: retry-coverage publish out.csv.gz --site retry-coverage-site
      - name: Keep the site, as one commit so that dropped runs leave the repository
        working-directory: retry-coverage-site
        run: |
          git add --all
          commit=$(git -c user.name=retry-coverage -c user.email= commit-tree -m "Publish $GITHUB_SHA" "$(git write-tree)")
          git push --force-with-lease origin "${commit:?}:refs/heads/$BRANCH"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: retry-coverage-site

  pages:
    # A deployment replaces the repository's whole Pages site. If you have none, set Settings > Pages >
    # Source to "GitHub Actions", and this repository variable to true.
    if: vars.RETRY_COVERAGE_PAGES == 'true'
    needs: publish
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

  datafusion:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: cargo install --locked --path coverage-cli
      - run: cargo clippy --locked -- -D warnings
        working-directory: examples/datafusion
      - run: cargo clippy --locked -- -D warnings
        working-directory: examples/bench-pool
      - run: retry-coverage run -- cargo run --locked
        working-directory: examples/datafusion
      - run: retry-coverage report out.csv --github --config retry-coverage.toml
        working-directory: examples/datafusion
