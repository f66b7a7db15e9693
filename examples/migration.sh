#!/bin/sh
# A night's migration in a few seconds: made-up agents move a dozen scripts to a new logger.
# It needs no login and spends nothing. All that it writes is in one new folder.
#
#   examples/migration.sh [FOLDER]
#
# FLEET names the program to use. Without it, cargo builds the one in this repository.
set -eu

source=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:-$(mktemp -d "${TMPDIR:-/tmp}/fleet-example.XXXXXX")}
mkdir -p "$folder"
folder=$(cd "$folder" && pwd)

# Your own config is left out, and the simulation is kept from one command to the next.
export FLEET_CONFIG=/dev/null FLEET_SIMULATION_DIR="$folder/simulation"
fleet() {
  if [ -n "${FLEET:-}" ]; then
    command "$FLEET" --simulate "$@"
  else
    cargo run --quiet --manifest-path "$source/Cargo.toml" --bin fleet -- --simulate "$@"
  fi
}
if [ -z "${FLEET:-}" ]; then
  cargo build --manifest-path "$source/Cargo.toml" --bin fleet
fi

# Writes a script with two calls of the old logger. A mark tells the made-up agent how to err in it.
script() {
  {
    if [ $# -gt 1 ]; then echo "# simulate: $2"; fi
    printf 'old_log "%s: starting"\nrun_%s\nold_log "%s: done"\n' "$1" "$1" "$1"
  } >"src/$1.sh"
}

mkdir "$folder/project"
cd "$folder/project"
mkdir src tests
for name in backup billing export invoices; do script $name; done
script cleanup careless                      # It misses a call, and mends that when the check fails.
script deploy hard                           # Only the better model gets it right.
script legacy impossible                     # No model does.
script metrics untidy                        # It passes the check, and the reviewer objects.
script payments 'ask Should card numbers be left out of the new log?'
script search 'log CHANGELOG.md'             # These two add to the same file, and so conflict.
script users 'log CHANGELOG.md'
echo 'log_info "nothing to move"' >src/version.sh
echo '# Changes' >CHANGELOG.md
echo '.tools/' >.gitignore
cat >tests/lint.sh <<'LINT'
#!/bin/sh
status=0
for file in src/*.sh; do
  if grep -q log_info "$file" && grep -Hn old_log "$file"; then
    echo "$file uses both loggers"
    status=1
  fi
done
exit $status
LINT
git init --quiet
git add --all
git -c user.name=example -c user.email=example@localhost -c commit.gpgsign=false \
  commit --quiet --message 'Log the old way'

# It exits with 1, since two of the jobs need a person.
# shellcheck disable=SC2016 # The backticks are part of the prompt.
git ls-files src | fleet batch - --name logging -t 'Replace `old_log` with `log_info` in {{ line }}' \
  --access edit --workspace worktree \
  --setup 'mkdir -p .tools && cat tests/lint.sh >.tools/lint' --check 'sh .tools/lint' --protect 'tests/**' \
  --review 'Nothing is left half done' --model fast --escalate smart \
  --into migrate/logging --notify 'cat >../report.json' --output ../outcomes.csv || [ $? = 1 ]

echo
fleet --quiet report logging
fleet --quiet report logging --html "$folder/report.html"
cat <<END

The same as a web page, with a timeline and the diffs: $folder/report.html
To try the report's commands: export FLEET_CONFIG=/dev/null FLEET_SIMULATION_DIR='$FLEET_SIMULATION_DIR'
END
