# Copy into .gitlab-ci.yml, and add a schedule under Build > Pipeline schedules. Needs GitLab 17.10.
.retry-coverage:
  image: rust:latest
  variables:
    # Replace with the Git address that you take retry-coverage from.
    CLI_GIT: https://example.com/retry-coverage.git
  before_script:
    # Outside the checkout and with a stable Rust of its own. Your toolchains are neither used nor changed.
    - RUSTUP_HOME=/tmp/rustup rustup toolchain install stable --profile minimal --no-self-update
    - (cd / && RUSTUP_HOME=/tmp/rustup cargo +stable install --locked --git "$CLI_GIT" retry-coverage-cli)

retry-coverage-record:
  extends: .retry-coverage
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "schedule"
  parallel: 2
  script:
    - (cd / && RUSTUP_HOME=/tmp/rustup cargo +stable install --locked cargo-nextest)
    - >-
      retry-coverage run -o "shard-$CI_NODE_INDEX.csv.gz" --
      cargo nextest run --workspace --partition "count:$CI_NODE_INDEX/$CI_NODE_TOTAL"
  artifacts:
    paths: [shard-*.csv.gz]
    expire_in: 1 week

retry-coverage-gate:
  extends: .retry-coverage
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  needs: [retry-coverage-record]
  script:
    - retry-coverage check shard-*.csv.gz --baseline baseline.toml

retry-coverage-publish:
  extends: .retry-coverage
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  needs: [retry-coverage-record]
  resource_group: retry-coverage-site
  # The history lives in this cache, and starts again if the cache is cleared.
  cache:
    key: retry-coverage-site
    paths: [public]
  script:
    - retry-coverage publish shard-*.csv.gz --site public
  artifacts:
    paths: [public]

# A deployment replaces the project's whole Pages site. If you have none, set this CI/CD variable to true.
retry-coverage-pages:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $RETRY_COVERAGE_PAGES == "true"
  needs: [retry-coverage-publish]
  script:
    - test -f public/index.html
  pages: true
