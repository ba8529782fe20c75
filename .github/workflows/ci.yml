name: ci
on:
  pull_request:
  push: {branches: [main], tags: ["v*"]}
permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt && bash .ci/run

  dependencies:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: EmbarkStudios/cargo-deny-action@v2
        with: {command: check advisories licenses sources}

  # The official pages and the chart library are fetched once, so that every build has the same.
  pages:
    if: github.ref_type == 'tag'
    needs: [test, dependencies]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: The tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version server.json)"
      - run: make docs
      - uses: actions/upload-artifact@v4
        with:
          name: pages
          path: |
            docs-index/sources
            page/uplot

  packages:
    needs: pages
    strategy:
      matrix:
        include:
          # zig links against glibc 2.17, whatever the runner has.
          - {os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, glibc: "2.17"}
          - {os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, glibc: "2.17"}
          - {os: macos-15, target: aarch64-apple-darwin}
          - {os: macos-15-intel, target: x86_64-apple-darwin}
          - {os: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.os }}
    defaults:
      run: {shell: bash}
    env:
      TARGET: ${{ matrix.target }}
      GLIBC: ${{ matrix.glibc }}
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      # So that the program needs no Visual C++ runtime, and its build no assembler.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.glibc
      - uses: actions/download-artifact@v5
        with: {name: pages}
      - run: |
          rustup default 1.95
          export BUILD_COMMIT=${GITHUB_SHA::7}
          scripts/licences.sh dist/licences
          if [ -n "$GLIBC" ]; then
            python -m pip install cargo-zigbuild ziglang
            scripts/build-dist.sh
            program=target/pgo/prometheus-mcp
          else
            cargo build --profile dist --locked --target "$TARGET"
            program=target/$TARGET/dist/prometheus-mcp
          fi
          [ "$RUNNER_OS" != Windows ] || program+=.exe
          python -m release.packages "$program" dist/licences dist/packages
          python -m pip install dist/packages/*.whl
          prometheus-mcp-rs call docs_search query=rate
      - uses: actions/upload-artifact@v4
        with: {name: "package-${{ matrix.target }}", path: dist/packages}

  lambda:
    needs: pages
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: {name: pages}
      - run: |
          rustup default 1.95 && rustup target add aarch64-unknown-linux-gnu
          for arch in arm64 x86_64; do
            make lambda ARCH=$arch
            mv dist/prometheus-mcp-lambda.zip dist/prometheus-mcp-$arch-lambda.zip
          done
      - uses: actions/upload-artifact@v4
        with: {name: package-lambda, path: dist/*.zip}

  release:
    needs: [packages, lambda]
    runs-on: ubuntu-24.04
    permissions: {contents: write, packages: write}
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: {pattern: package-*, path: dist, merge-multiple: true}
      - uses: docker/setup-buildx-action@v3
      - run: |
          python3 -m release.index dist
          for pair in amd64:x86_64 arm64:aarch64; do
            into=image/out/${pair%:*}
            mkdir -p "$into/licences"
            tar -xzf dist/*-linux-"${pair#*:}".tar.gz --strip-components=1 -C "$into/licences"
            mv "$into/licences/prometheus-mcp" "$into"
          done
          docker login ghcr.io -u "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --build-context build=image \
            --build-arg "REGISTRY_NAME=$(jq -r .name dist/server.json)" -f infra/container/Dockerfile \
            -t "$(jq -r '.packages[] | select(.registryType == "oci").identifier' dist/server.json)" image
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
