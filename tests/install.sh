#!/usr/bin/env bash
# Installs the committed fleet as users do: from git, from its packages, and as a library. Each result
# must work away from the checkout. The builds are unoptimised, to be quick.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
export CARGO_TARGET_DIR=$repository/target CARGO_PROFILE_DEV_DEBUG=false

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/packages"
cat >"$scratch/config.toml" <<'TOML'
[accounts.cursor]
vendor = "command"
command = ["tr", "a-z", "A-Z"]
TOML

# Runs a program as a user with that one account, and no other state.
as_user() {
  (cd "$scratch/home" && env -i HOME="$PWD" PATH=/usr/bin:/bin FLEET_CONFIG="$scratch/config.toml" "$@")
}

runs_a_batch() {
  printf 'one\ntwo\n' | as_user "$1/bin/fleet" batch - --ordered >"$scratch/outcomes"
  [ "$(grep -o '"text":"[^"]*"' "$scratch/outcomes" | tr -d '\n')" = '"text":"ONE""text":"TWO"' ]
}

# Dependencies are shared with other builds. Our own packages are not: cargo never looks for changes
# in a git checkout, and would take whatever it last built of them.
libraries=(fleet-core fleet-process fleet-vendors fleet-dispatch)
cargo clean --quiet "${libraries[@]/#/-p}" -p fleet-cli

cargo install --quiet --debug --locked --root "$scratch/from-git" --git "file://$repository" fleet-cli
runs_a_batch "$scratch/from-git"
echo "installed from git"

cargo package --quiet --locked --no-verify --allow-dirty "${libraries[@]/#/-p}" -p fleet-cli
patches=()
for name in "${libraries[@]}" fleet-cli; do
  mkdir "$scratch/packages/$name"
  # With today's dates, or cargo would take a changed package for the one that it last built.
  tar -xzmf "$CARGO_TARGET_DIR/package/$name"-[0-9]*.crate -C "$scratch/packages/$name" --strip-components 1
done
for name in "${libraries[@]}"; do
  patches+=(--config "patch.crates-io.$name.path='$scratch/packages/$name'")
done

# These two resolve from the project's lock file, so that a new release elsewhere cannot fail them.
cp Cargo.lock "$scratch/packages/fleet-cli"
(cd "$scratch/packages/fleet-cli" && cargo metadata --quiet --format-version 1 "${patches[@]}" >/dev/null)
cargo install --quiet --debug --locked --root "$scratch/from-packages" --path "$scratch/packages/fleet-cli" "${patches[@]}"
runs_a_batch "$scratch/from-packages"
echo "installed from the packages"

# Prints the first block of this language in the README.
readme_block() {
  awk -v open="\`\`\`$1" '$0 == open { inside = 1; next } inside && /^```/ { exit } inside' README.md
}

cargo new --quiet --vcs none "$scratch/newcomer"
readme_block toml | sed '1d; s|path = "[^"]*"|version = "*"|' >>"$scratch/newcomer/Cargo.toml"
readme_block rust >"$scratch/newcomer/src/main.rs"
cp Cargo.lock "$scratch/newcomer"
(cd "$scratch/newcomer" && cargo build --quiet "${patches[@]}")
as_user "$CARGO_TARGET_DIR/debug/newcomer" | grep -q 'NOW LIST THE RISKS'
echo "built and ran the README's example"
