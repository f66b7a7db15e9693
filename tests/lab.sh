#!/usr/bin/env bash
# Runs the real vendor CLIs against the mock model: with an empty environment, made-up logins, and
# a network namespace that has only loopback. It needs Linux, npm, Python, unshare and ip.
#
#   tests/lab.sh [FILTER...]          the lab tests, or those that match
#   tests/lab.sh --exec COMMAND...    any other command, in the same conditions
set -euo pipefail

pinned=(
  @anthropic-ai/claude-code@2.1.359
  @openai/codex@0.177.4
  @google/gemini-cli@0.72.0
  opencode-ai@1.19.6
  @github/copilot@1.0.102
  @qwen-code/qwen-code@0.35.1
)
cache=${FLEET_CI_CACHE:-$HOME/.cache/fleet-ci}
lab=$cache/lab

installed() {
  local package
  for package in "${pinned[@]}"; do
    grep -qs "\"version\": *\"${package##*@}\"" "$lab/node_modules/${package%@*}/package.json" || return
  done
}

if ! installed; then
  mkdir -p "$lab"
  npm install --prefix "$lab" --save-exact --no-audit --no-fund "${pinned[@]}" >&2
fi

# Agents run this, cargo and npm under confinement.
python=$cache/pytest
if [ ! -x "$python/bin/pytest" ]; then
  python3 -m venv "$python"
  "$python/bin/pip" install -q pytest >&2
fi
tools=$(rustc --print sysroot)/bin:$python/bin

if [ "${1:-}" = --exec ]; then
  shift
  command=("${@:?--exec needs a command}")
else
  cd "$(dirname "$0")/.."
  tests=$(cargo build --bins --test lab --message-format json-render-diagnostics |
    sed -n 's|.*"executable":"\([^"]*/lab-[^"]*\)".*|\1|p')
  command=("$tests" --ignored "$@")
fi

# Not under /tmp, which some vendors' sandboxes leave writable.
scratch=$(mktemp -d "$cache/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

isolate=(unshare --net)
[ "$(id -u)" = 0 ] || isolate+=(--map-root-user)
"${isolate[@]}" env -i \
  PATH="$(dirname "$(command -v node)"):/usr/bin:/bin:/usr/sbin:/sbin" \
  HOME="$scratch" LANG=C.UTF-8 \
  FLEET_LAB_BIN="$lab/node_modules/.bin" FLEET_LAB_SCRATCH="$scratch" FLEET_LAB_TOOLS="$tools" \
  sh -c 'ip link set lo up && exec "$@"' sh "${command[@]}"
