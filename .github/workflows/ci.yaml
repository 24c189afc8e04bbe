name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # Debian as root, where the targets can install the programs that they need.
    container: golang:1.26-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds earlier releases.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && apt-get update && apt-get install -y bzip2
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: make test-upgrade

  # Compiles for every platform of a release.
  dist:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
      - run: make dist linux-binaries ARCHES='amd64 arm64'

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
      - run: make test-compose ENGINE=default CRASHFEED_BINARIES=source

  cluster:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          cluster_name: ci
      - run: make images TAG=ci
      - run: kind load docker-image --name ci ghcr.io/crashfeed/crashfeed{,-watcher,-classifier,-emitter,-api}:ci
      - run: make test-cluster CONTEXT=kind-ci TAG=ci
