# On a tag such as v0.2.0, drafts a release with an archive and a wheel for each system. It publishes to
# no registry. It has been checked by actionlint, and has not been run.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-latest, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # On Linux it builds in a container with an old glibc, so that the program runs on most systems.
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.100"
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --profile dist --out wheels
      - name: Try the program, and pack it
        run: |
          program=target/$TARGET/dist/fleet
          if [ "$RUNNER_OS" = Windows ]; then program=$program.exe; fi
          version=$("$program" --version)
          if [ "$version" != "fleet ${GITHUB_REF_NAME#v}" ]; then
            echo "the tag is $GITHUB_REF_NAME, but this is $version" >&2
            exit 1
          fi
          "$program" batch examples/jobs.jsonl --simulate
          mkdir assets
          cp wheels/*.whl assets
          .ci/archive "$program" "assets/fleet-$GITHUB_REF_NAME-$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: assets
          if-no-files-found: error

  draft:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum fleet* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes 'See CHANGELOG.md.' fleet* SHA256SUMS
