# A tag such as v1.2.3 becomes a GitHub release with the image, the chart and doctor. If the variable
# REGISTRY names a repository prefix, such as registry.example.com/providerkit, the image and the chart
# are pushed there too, with the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: golang:1.26-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
  release:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache: false
      - run: hack/release.sh "$GITHUB_REF_NAME" "${REGISTRY:+$REGISTRY/ccm}"
      - if: env.REGISTRY != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          skopeo login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          skopeo copy --all "oci-archive:bin/release/providerkit-ccm-$GITHUB_REF_NAME.oci.tar" "docker://$REGISTRY/ccm:$GITHUB_REF_NAME"
          .tools/bin/helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          .tools/bin/helm push bin/release/*.tgz "oci://$REGISTRY/charts"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." bin/release/*
