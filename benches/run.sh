#!/usr/bin/env bash
# Measures fleet beside its baselines, with the fully optimised build. It needs Linux, GNU parallel, and what
# tests/lab.sh needs. With no argument it runs every group, which takes about 20 minutes after the build.
#
#   benches/run.sh [GROUP...]
#   PROFILE=release benches/run.sh    # the build that `cargo install` makes
set -euo pipefail
cd "$(dirname "$0")/.."

profile=${PROFILE:-dist}
cargo build --profile "$profile" --bin={fleet,speed,routing,stand-in-cursor,stand-in-command}
programs=${CARGO_TARGET_DIR:-$PWD/target}/$profile
tests/lab.sh --exec "$programs/speed" "$@"
if [ $# = 0 ]; then
  printf '\nrouting\n'
  "$programs/routing"
fi
