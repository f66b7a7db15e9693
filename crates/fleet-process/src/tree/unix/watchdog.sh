#!/bin/sh
# Waits for stdin to close. If its last line was "armed", kills every process marked by owner $1.
owner=$1
PATH=/usr/bin:/bin:$PATH
trap '' HUP INT TERM

state=
while read -r line; do state=$line; done
[ "$state" = armed ] || exit 0

marked() {
  if [ -e /proc/self/limits ]; then
    grep -lsE "FLEET_TREE_$owner=|^Max file locks +${owner}[0-9]{8} " \
      /proc/[0-9]*/environ /proc/[0-9]*/limits | cut -d/ -f3
  else
    # macOS hides the environment of its own programs, so groups and descendants count too.
    ps -axEww -o pid= -o ppid= -o pgid= -o command= | OWNER=$owner awk '
      { parent[$1] = $2; group[$1] = $3 }
      index($0, "FLEET_TREE_" ENVIRON["OWNER"] "=") { found[$1] = 1 }
      END {
        do {
          grew = 0
          for (pid in parent)
            if (!(pid in found) && (parent[pid] in found || group[pid] in found)) found[pid] = grew = 1
        } while (grew)
        for (pid in found) print pid
      }'
  fi
}

# A process may fork between being found and being killed.
for _ in 1 2 3 4 5; do
  pids=$(marked)
  [ -n "$pids" ] || break
  # shellcheck disable=SC2086 # one argument per id
  kill -KILL $pids
done
