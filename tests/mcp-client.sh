#!/usr/bin/env bash
# Drives `fleet mcp` with the official Python client, after linting and type-checking the script
# that does so. It needs Python 3.10 or later, with venv.
set -euo pipefail

pinned=(mcp==2.4.1 mcp-types==2.4.1 mypy==2.5.0 ruff==0.17.8)
venv=${FLEET_CI_CACHE:-$HOME/.cache/fleet-ci}/mcp-client

if [ "$(cat "$venv/pinned" 2>/dev/null)" != "${pinned[*]}" ]; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${pinned[@]}"
  echo "${pinned[*]}" >"$venv/pinned"
fi

cd "$(dirname "$0")/.."
script=tests/mcp_client.py
"$venv/bin/ruff" check --no-cache --line-length 100 --select E,F,I,B,UP,ASYNC "$script"
"$venv/bin/ruff" format --no-cache --line-length 100 --diff "$script"
"$venv/bin/mypy" --strict --cache-dir "$venv/mypy-cache" "$script"

programs=$(cargo build --bin fleet --bin stand-in-command --message-format json-render-diagnostics |
  sed -n 's|.*"executable":"\([^"]*\)/fleet".*|\1|p')
"$venv/bin/python" "$script" "$programs"
