name: retry-coverage
description: Records a test run, and fails on new allocations that are outside every retry scope
branding:
  icon: shield
  color: orange

inputs:
  working-directory:
    description: The folder of the Cargo workspace
    default: "."
  command:
    description: The shell command that runs the tests
    default: cargo test --workspace
  preload:
    description: Set it to false to record only the tests that link the library, as --no-preload does
    default: "true"
  csv:
    description: Files that are recorded already, as globs with a space between them. The command is then not run
    default: ""
  baseline:
    description: The baseline file, from the working directory
    default: ""
  since:
    description: A Git revision. Allocations on lines that were added since then fail
    default: ""
  check-args:
    description: More flags for `retry-coverage check`, with a space between them
    default: ""
  sarif:
    description: Whether to upload the findings to code scanning, which needs `security-events` permission to write
    default: "false"

runs:
  using: composite
  steps:
    - name: Install retry-coverage
      shell: bash
      # From the action's own folder, and with stable Rust, so that the project's toolchain and Cargo settings do not apply.
      working-directory: ${{ github.action_path }}
      env:
        # A folder of its own, so that the toolchains which build the project stay as they are.
        RUSTUP_HOME: ${{ runner.temp }}/retry-coverage-rustup
      run: |
        ! command -v rustup || rustup toolchain install stable --profile minimal --no-self-update
        RUSTUP_TOOLCHAIN=stable cargo install --locked --path coverage-cli --root "$RUNNER_TEMP/retry-coverage"
        echo "$RUNNER_TEMP/retry-coverage/bin" >> "$GITHUB_PATH"
        rm -f "$RUNNER_TEMP/retry-coverage.sarif"

    - name: Record the tests
      if: inputs.csv == ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TEST_COMMAND: ${{ inputs.command }}
        WITH_PRELOAD: ${{ inputs.preload }}
      run: |
        flags=(-o "$RUNNER_TEMP/retry-coverage.csv.gz")
        [[ $WITH_PRELOAD != false ]] || flags+=(--no-preload)
        retry-coverage run "${flags[@]}" -- bash -eo pipefail -c "$TEST_COMMAND"

    - name: Check for new uncovered allocations
      id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CSV: ${{ inputs.csv }}
        BASELINE: ${{ inputs.baseline }}
        SINCE: ${{ inputs.since }}
        CHECK_ARGS: ${{ inputs.check-args }}
      run: |
        files=("$RUNNER_TEMP/retry-coverage.csv.gz")
        # shellcheck disable=SC2206 # The globs are to be split and expanded.
        [[ -z $CSV ]] || files=($CSV)
        read -rd '' -a flags <<<"$CHECK_ARGS" || true
        sarif=$RUNNER_TEMP/retry-coverage.sarif
        # A run with no verdict has few findings, and an upload would close the alerts of the others.
        trap '[[ $? -gt 1 || ! -f $sarif ]] || echo "sarif=$sarif" >> "$GITHUB_OUTPUT"' EXIT
        retry-coverage check --github --sarif "$sarif" ${BASELINE:+"--baseline=$BASELINE"} ${SINCE:+"--since=$SINCE"} \
          "${flags[@]}" -- "${files[@]}"

    - name: Upload the findings to code scanning
      # Without a status function, this would be skipped just when there are findings.
      if: ${{ !cancelled() && inputs.sarif == 'true' && steps.check.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.sarif }}
        category: retry-coverage
