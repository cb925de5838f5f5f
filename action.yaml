name: helmfence preview
description: Says what a pull request will make Flux destroy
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
  strict:
    description: Set to true to fail also on findings that put no data at stake
    default: "false"
  policy:
    description: A file with the policy that helmfence has in the cluster
  kube-version:
    description: The version of Kubernetes that charts are rendered for
  api-versions:
    description: More API versions that charts find in the cluster, one on each line
  no-charts:
    description: Set to true to render no chart, which leaves upgrades unchecked
    default: "false"
outputs:
  report:
    description: The path of the report, in Markdown. Empty after bad input
    value: ${{ steps.preview.outputs.report }}
runs:
  using: composite
  steps:
    - id: install
      name: Install helmfence, unless it is on PATH
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/install-action"'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
    - if: steps.install.outputs.flux == 'missing'
      uses: fluxcd/flux2/action@1fd61a06264d71cf445ed55c4f14d401d26a1c64 # v2.8.8
      with:
        version: 2.8.8
    - if: steps.install.outputs.helm == 'missing' && inputs.no-charts != 'true'
      uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1
      with:
        version: v4.2.0
    - id: charts
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ~/.cache/helmfence
        key: helmfence-charts-${{ github.run_id }}-${{ github.run_attempt }}-${{ inputs.path }}
        restore-keys: helmfence-charts-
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
        INPUT_KUBE_VERSION: ${{ inputs.kube-version }}
        INPUT_API_VERSIONS: ${{ inputs.api-versions }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_NO_CHARTS: ${{ inputs.no-charts }}
    # A finding fails the job, after which actions/cache would save nothing.
    - if: always() && steps.preview.outputs.report && inputs.no-charts != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ~/.cache/helmfence
        key: ${{ steps.charts.outputs.cache-primary-key }}
