#!/usr/bin/env bash
# Tests fleet-cluster against a real Temporal server on loopback, with stand-in agents.
# It installs the server with micromamba, unless FLEET_TEMPORAL names the `temporal` program.
#
#   tests/cluster.sh [FILTER...]            the tests, or those that match
#   tests/cluster.sh --bench [--release]    one worker against three
set -euo pipefail

version=1.7.0
prefix=${FLEET_CI_CACHE:-$HOME/.cache/fleet-ci}/temporal

if [ -z "${FLEET_TEMPORAL:-}" ]; then
  if ! compgen -G "$prefix/conda-meta/temporalio-cli-$version-*.json" >/dev/null; then
    micromamba create -y -p "$prefix" -c conda-forge "temporalio-cli=$version" >&2
  fi
  export FLEET_TEMPORAL=$prefix/bin/temporal
fi

cd "$(dirname "$0")/.."

# With fleet-cluster selected too, fleet and the stand-ins share its build of the dependencies.
build_programs() {
  cargo build -p fleet-cluster -p fleet-cli -p fleet-tests \
    --bin fleet --bin stand-in-command --bin stand-in-claude "$@"
}

if [ "${1:-}" = --bench ]; then
  shift
  build_programs "$@"
  cargo test -p fleet-cluster --bench scale "$@"
else
  build_programs
  # More threads than cores: the slow tests mostly wait for a worker to be given up for lost.
  cargo test -p fleet-cluster --test cluster -- --ignored --test-threads 4 "$@"
fi
