#!/usr/bin/env bash
# Runs each fuzz target for some seconds. The flags are cargo-fuzz's, less the sanitizer that needs a nightly Rust.
set -euo pipefail
cd "$(dirname "$0")/.."
host=$(rustc --print host-tuple)
export CARGO_TARGET_DIR=target/fuzz CARGO_PROFILE_DEV_DEBUG=false
RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
  -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table" \
  cargo build --locked --manifest-path fuzz/Cargo.toml --target "$host"
for target in reply text query; do
  mkdir -p "target/fuzz/corpus/$target"
  split -l 1 fuzz/seeds.txt "target/fuzz/corpus/$target/seed-"
  "target/fuzz/$host/debug/$target" -max_total_time="$1" -timeout=10 -artifact_prefix=target/fuzz/ "target/fuzz/corpus/$target"
done
