#!/usr/bin/env bash
# Measures fleet beside its baselines, with the release build. It needs Linux, GNU parallel, and what
# tests/lab.sh needs. With no argument it runs every group, which takes about 20 minutes after the build.
#
#   benches/run.sh [GROUP...]
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --bin={fleet,speed,routing,stand-in-cursor,stand-in-command}
programs=${CARGO_TARGET_DIR:-$PWD/target}/release
tests/lab.sh --exec "$programs/speed" "$@"
if [ $# = 0 ]; then
  printf '\nrouting\n'
  "$programs/routing"
fi
