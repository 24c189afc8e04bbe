name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GOFLAGS: -trimpath
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          cache: false
      - uses: azure/setup-helm@v4
      - uses: docker/setup-buildx-action@v3
        id: buildx
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Archives
        run: make dist
      - name: Images
        env:
          BUILDX_BUILDER: ${{ steps.buildx.outputs.name }}
        run: make images ARCHES='amd64 arm64' TAG="${VERSION#v}" DOCKER_FLAGS=--push
      - name: Chart
        run: |
          sed -i "s|^  registry: .*|  registry: $REGISTRY|" deploy/helm/crashfeed/values.yaml
          helm package deploy/helm/crashfeed --version "${VERSION#v}" --app-version "${VERSION#v}" --destination dist
          helm push dist/crashfeed-*.tgz "oci://$REGISTRY/charts"
      - name: Release
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: gh release create "$VERSION" --verify-tag --generate-notes --prerelease="$PRERELEASE" dist/crashfeed_* dist/checksums.txt
