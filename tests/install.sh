#!/usr/bin/env bash
# Installs the committed fleet as users do: with cargo, from a wheel, from an archive, from its packages,
# and as a library. Each result must work away from the checkout. One release build serves the first
# three, and the others are unoptimised, to be quick.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
export CARGO_TARGET_DIR=$repository/target CARGO_PROFILE_DEV_DEBUG=false

pinned=(maturin==1.17.3 uv==0.14.1)
packaging=${FLEET_CI_CACHE:-$HOME/.cache/fleet-ci}/packaging
if [ "$(cat "$packaging/pinned" 2>/dev/null)" != "${pinned[*]}" ]; then
  python3 -m venv "$packaging"
  "$packaging/bin/pip" install --quiet --disable-pip-version-check "${pinned[@]}"
  echo "${pinned[*]}" >"$packaging/pinned"
fi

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
  (cd "$scratch/home" && env -i HOME="$PWD" PATH=/usr/bin:/bin FLEET_KEEP_AWAKE=false \
    FLEET_CONFIG="$scratch/config.toml" "$@")
}

runs_a_batch() {
  printf 'one\ntwo\n' | as_user "$1/fleet" batch - --ordered >"$scratch/outcomes"
  [ "$(grep -o '"text":"[^"]*"' "$scratch/outcomes" | tr -d '\n')" = '"text":"ONE""text":"TWO"' ]
}

# Prints the first block of this language in the README.
readme_block() {
  awk -v open="\`\`\`$1" '$0 == open { inside = 1; next } inside && /^```/ { exit } inside' README.md
}

git clone --quiet "$repository" "$scratch/clone"
(cd "$scratch/clone" && cargo install --quiet --locked --root "$scratch/from-source" --path fleet-cli)
runs_a_batch "$scratch/from-source/bin"
echo "installed with cargo"

(cd "$scratch/clone" && "$packaging/bin/maturin" build --quiet --release --out "$scratch/wheels")

# A newcomer has Python, uv and a few ordinary programs, and no Rust, config or checkout.
mkdir -p "$scratch/clean/home" "$scratch/clean/bin"
ln -s "$packaging"/bin/{python3,uv} "$(command -v bash)" "$(command -v seq)" "$scratch/clean/bin"
as_newcomer() {
  (cd "$scratch/clean/home" && env -i HOME="$PWD" PATH="$PWD/.local/bin:$scratch/clean/bin" "$@")
}
as_newcomer uv tool install --quiet --offline "$scratch"/wheels/fleet_cli-*.whl
as_newcomer bash -e -o pipefail -c "$(readme_block sh | sed -n 1p)" >"$scratch/outcomes"
grep -q '"status":"ok"' "$scratch/outcomes"
runs_a_batch "$scratch/clean/home/.local/bin"
# They would differ if maturin had made a build of its own, with other features or flags.
cmp "$scratch/from-source/bin/fleet" "$scratch/clean/home/.local/bin/fleet"
echo "installed from the wheel, and ran the README's first command"

.ci/archive "$scratch/from-source/bin/fleet" "$scratch/archive"
tar -xzf "$scratch/archive.tar.gz" -C "$scratch"
runs_a_batch "$scratch/archive"
echo "installed from the archive"

# Dependencies are shared with other builds. Our own packages are not, or cargo could take whatever it
# last built of them.
libraries=(fleet-core fleet-process fleet-vendors fleet-dispatch)
cargo clean --quiet "${libraries[@]/#/-p}" -p fleet-cli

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
runs_a_batch "$scratch/from-packages/bin"
echo "installed from the packages"

cargo new --quiet --vcs none "$scratch/newcomer"
readme_block toml | sed '1d; s|path = "[^"]*"|version = "*"|' >>"$scratch/newcomer/Cargo.toml"
readme_block rust >"$scratch/newcomer/src/main.rs"
cp Cargo.lock "$scratch/newcomer"
(cd "$scratch/newcomer" && cargo build --quiet "${patches[@]}")
as_user "$CARGO_TARGET_DIR/debug/newcomer" | grep -q 'NOW LIST THE RISKS'
echo "built and ran the README's example"
