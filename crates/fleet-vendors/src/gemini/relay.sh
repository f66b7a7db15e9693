# shellcheck shell=sh disable=SC2154 # fleet puts the first line and the variables before this.
# Gemini passes `-c`. A path means a script that starts with `#!/usr/bin/env bash`: its launcher.
case $1 in /*) exec "$bash" "$@" ;; esac

# Gemini kills a command that is silent for five minutes, and only root can override that setting.
# It takes this escape sequence for output, and then strips it.
{
  trap 'kill $! 2>/dev/null; wait; exit' TERM
  while [ $((seconds -= 2)) -gt 0 ]; do
    /bin/sleep 2 2>/dev/null &
    wait $! || exit
    printf '\033[m' >&2
  done
} >/dev/null &

"$shim" "$@"
status=$?
{ kill $! && wait $!; } 2>/dev/null
exit $status
