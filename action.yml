name: crdplan
description: Says in one comment what a pull request's upgrade does to Kubernetes CRDs and their stored objects.

inputs:
  to:
    description: The cluster's folder, its root Application, or the CRDs. One path a line.
    required: true
  rules:
    description: Rules files or https:// addresses, one a line.
    default: ""
  kubeconfig:
    description: >-
      The text of a kubeconfig with the role that `crdplan role` prints. The check then names the affected objects.
      Empty, as a secret is for a fork, it compares the CRDs alone.
    default: ""
  token:
    description: Writes the comment. If it may not, the report is only in the job's summary.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install crdplan
      shell: bash
      env:
        CRDPLAN_REPOSITORY: ${{ github.action_repository }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"
    - name: Check the pull request
      shell: bash
      env:
        CRDPLAN_TO: ${{ inputs.to }}
        CRDPLAN_RULES: ${{ inputs.rules }}
        CRDPLAN_KUBECONFIG: ${{ inputs.kubeconfig }}
        CRDPLAN_TOKEN: ${{ inputs.token }}
      run: bash "$GITHUB_ACTION_PATH/action/check.sh"
