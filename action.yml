# SPDX-License-Identifier: GPL-2.0-or-later
name: RDMA cluster
description: Starts VMs with RDMA devices. Later steps use them through pvrdma-lab.
branding: {icon: cpu, color: blue}
inputs:
  nodes:
    description: How many. With 0 it only provides the programs, for tests that start their own labs
    default: "2"
  options:
    description: More arguments for "pvrdma-lab up", one on each line
    default: --host-root
  version:
    description: The tag or commit of the release to fetch, if not that of this action
    default: ""
  bundle:
    description: An archive from "make bundle", in place of a release
    default: ""
  script:
    description: A program to run on the runner. If it fails, the logs become an artifact
    default: ""
outputs:
  logs:
    description: The folder with the consoles and the capture
    value: ${{ runner.temp }}/pvrdma-logs
runs:
  using: composite
  steps:
    - id: release
      shell: bash
      env:
        VERSION: ${{ inputs.version || github.action_ref }}
        REPOSITORY: ${{ github.action_repository }}
      run: '"$GITHUB_ACTION_PATH/scripts/ci-lab.sh" name'
    - uses: actions/cache@v4
      with:
        path: ~/.cache/pvrdma
        key: pvrdma-${{ steps.release.outputs.version }}-${{ github.job }}-${{ inputs.nodes }}
    - shell: bash
      env:
        NODES: ${{ inputs.nodes }}
        OPTIONS: ${{ inputs.options }}
        BUNDLE: ${{ inputs.bundle }}
        VERSION: ${{ steps.release.outputs.version }}
        REPOSITORY: ${{ steps.release.outputs.repository }}
        GH_TOKEN: ${{ github.token }}
        LOGS: ${{ runner.temp }}/pvrdma-logs
      run: '"$GITHUB_ACTION_PATH/scripts/ci-lab.sh" start'
    - if: inputs.script != ''
      shell: bash
      env:
        SCRIPT: ${{ inputs.script }}
        NODES: ${{ inputs.nodes }}
        LOGS: ${{ runner.temp }}/pvrdma-logs
      run: '"$GITHUB_ACTION_PATH/scripts/ci-lab.sh" test'
    - if: failure()
      uses: actions/upload-artifact@v4
      with:
        name: pvrdma-logs-${{ github.job }}-${{ strategy.job-index }}
        path: ${{ runner.temp }}/pvrdma-logs
