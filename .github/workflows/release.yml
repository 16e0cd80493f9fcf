# SPDX-License-Identifier: GPL-2.0-or-later
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: git config --global safe.directory "$GITHUB_WORKSPACE" && scripts/build-assets.sh
      - uses: actions/upload-artifact@v4
        with: {name: assets, path: build/assets}
  try:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: assets}
      - run: sha256sum -c SHA256SUMS && mv pvrdma-*.tar.xz bundle.tar.xz
      - uses: ./
        with: {bundle: bundle.tar.xz, options: "", script: docs/examples/rping.sh}
  publish:
    needs: try
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: assets}
      - run: gh release create --repo "$GITHUB_REPOSITORY" --generate-notes "$GITHUB_REF_NAME" ./*
        env:
          GH_TOKEN: ${{ github.token }}
