#!/usr/bin/env bash
# Builds the program as it is packaged, as target/pgo/prometheus-mcp. On Linux it uses profile-guided optimisation.
# GLIBC=2.17 links it against that version, with cargo-zigbuild.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.tools/bin:$PATH" CARGO_TARGET_DIR="$PWD/target/pgo" CARGO_PROFILE_DIST_STRIP=false
work=$CARGO_TARGET_DIR
host=$(rustc --print host-tuple)
program=$work/$host/dist/prometheus-mcp
# With --target, the flags do not apply to build scripts.
options=(--profile dist --locked --package prometheus-mcp --target)

# The steps below need valgrind and a linker script, so other systems get a plain build.
if [ "$(uname)" != Linux ]; then
  cargo build "${options[@]}" "$host"
  exec strip -o "$work/prometheus-mcp" "$program"
fi
scripts/install.sh prometheus llvm-profdata valgrind

optimise() {
  export CARGO_ENCODED_RUSTFLAGS=-Cprofile-use=$work/counts.profdata$'\x1f'-Clink-arg=-T$work/order.ld
  if [ -n "${GLIBC:-}" ]; then
    cargo zigbuild "${options[@]}" "$host.$GLIBC"
  else
    # The unwinder is linked in, as zig does by itself. Loading libgcc_s is a tenth of a start.
    CARGO_ENCODED_RUSTFLAGS+=$'\x1f'-Clink-arg=-Wl,--whole-archive,-l:libgcc_eh.a,--no-whole-archive
    cargo build "${options[@]}" "$host"
  fi
}

echo "1 of 3: a program that counts what it runs"
CARGO_ENCODED_RUSTFLAGS=-Cprofile-generate cargo build "${options[@]}" "$host"
rm -rf "$work/counts"
python3 -m release.training "$program" "$work/counts"
llvm-profdata merge -o "$work/counts.profdata" "$work/counts"

echo "2 of 3: a program that is optimised for those counts"
echo 'SECTIONS { .text.early : { *(.text.hot.*) } } INSERT BEFORE .text;' >"$work/order.ld"
optimise

echo "3 of 3: the same program, with its functions in order"
python3 -m release.function_order "$program" >"$work/order.ld"
# Cargo does not watch the linker's script.
touch entry/main.rs
optimise
strip -o "$work/prometheus-mcp" "$program"
