name: helmfence preview
description: Says what a pull request will make Flux uninstall
inputs:
  path:
    description: The cluster's entry folder, as `flux bootstrap --path` has it
    required: true
  base:
    description: The revision before the change. The default is the target of a pull request's merge commit
    default: HEAD^1
  head:
    description: The revision after the change. The default is the checkout
  sources:
    description: Other sources as KIND/NS/NAME=DIR, one on each line
  vars:
    description: Variables as NAME=VALUE, one on each line
  allow:
    description: Intended findings as NS/NAME, one on each line
  allow-unknown:
    description: Set to true to accept the parts that could not be rendered
    default: "false"
  policy:
    description: A file with the policy that helmfence has in the cluster
outputs:
  report:
    description: The path of the report, in Markdown. Empty after bad input
    value: ${{ steps.preview.outputs.report }}
runs:
  using: composite
  steps:
    - name: Build helmfence, unless it is on PATH
      shell: bash
      run: |
        if ! command -v helmfence >/dev/null; then
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --debug --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/helmfence"
          echo "$RUNNER_TEMP/helmfence/bin" >>"$GITHUB_PATH"
        fi
    - id: preview
      name: Preview the change
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/preview-action"'
      env:
        INPUT_PATH: ${{ inputs.path }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_HEAD: ${{ inputs.head }}
        INPUT_SOURCES: ${{ inputs.sources }}
        INPUT_VARS: ${{ inputs.vars }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_ALLOW_UNKNOWN: ${{ inputs.allow-unknown }}
        INPUT_POLICY: ${{ inputs.policy }}
