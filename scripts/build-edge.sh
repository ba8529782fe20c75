#!/usr/bin/env bash
# Builds the worker into functions/edge/FOLDER, with a Rust that has the wasm standard library.
# Usage: build-edge.sh FOLDER [CARGO_FLAGS...], or build-edge.sh lint.
set -euo pipefail
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
cd "$tools/../functions/edge"
export PATH="$tools/wasm/bin:$tools/bin:$PATH" WASM_BINDGEN_BIN="$tools/bin/wasm-bindgen"
export ESBUILD_BIN="$tools/workerd/node_modules/.bin/esbuild" CARGO_TARGET_DIR="$tools/../target/edge"
if [ "$1" = lint ]; then
  cargo fmt --check
  # The release profile, whose build scripts and macros are compiled already.
  exec cargo clippy --release --locked --target wasm32-unknown-unknown -- -D warnings
fi
worker-build --release --no-opt --out-dir "$1" -- --locked "${@:2}"
# Function names weigh 200 KB compressed. They go only now, so that wasm-bindgen sees the whole module.
"$(rustc --print target-libdir)/../bin/rust-objcopy" --remove-section=name "$1/index_bg.wasm"
echo "The bundle is $(cat "$1"/index.js "$1"/index_bg.wasm | gzip -9 | wc -c) bytes compressed."
