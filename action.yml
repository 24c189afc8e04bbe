name: crashfeed gate
description: Wait until a Kubernetes rollout is well, or fail at once and say why it is not
inputs:
  workloads:
    description: TYPE/NAME of each workload, with spaces or line breaks between
  selector:
    description: Follow the workloads with these labels
  release:
    description: Follow the workloads of this Helm release
  manifest:
    description: Follow the workloads in this file or directory
  namespace:
    description: The namespace, if it is not the context's
  context:
    description: The kubeconfig context, if it is not the current one
  soak:
    description: How long a rollout must stay well
    default: 30s
  timeout:
    description: How long to wait, the soak included
    default: 10m
  logs:
    description: Print the end of a crashed container's log, and not only its telling line
    default: "false"
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        cache: false
    - name: Build crashfeed
      shell: bash
      run: CGO_ENABLED=0 GOWORK=off GOTOOLCHAIN=auto go build -C "$GITHUB_ACTION_PATH" -buildvcs=false -o "$RUNNER_TEMP/crashfeed" ./services/cmd/crashfeed
    - name: Follow the rollout
      shell: bash
      # The inputs come as variables, so that none can be read as part of the script.
      env:
        WORKLOADS: ${{ inputs.workloads }}
        SELECTOR: ${{ inputs.selector }}
        RELEASE: ${{ inputs.release }}
        MANIFEST: ${{ inputs.manifest }}
        NAMESPACE: ${{ inputs.namespace }}
        CONTEXT: ${{ inputs.context }}
        SOAK: ${{ inputs.soak }}
        TIMEOUT: ${{ inputs.timeout }}
        LOGS: ${{ inputs.logs }}
      run: |
        set -o noglob
        "$RUNNER_TEMP/crashfeed" gate --soak="$SOAK" --timeout="$TIMEOUT" --logs="$LOGS" --namespace="$NAMESPACE" --context="$CONTEXT" \
          ${SELECTOR:+"--selector=$SELECTOR"} ${RELEASE:+"--release=$RELEASE"} ${MANIFEST:+"--filename=$MANIFEST"} -- $WORKLOADS
