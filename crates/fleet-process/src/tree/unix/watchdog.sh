#!/bin/sh
# Waits for stdin to close. If it was last told "armed", kills every process marked by owner $1.
# Where marks can be hidden it is also told "groups TIME ID...", and kills those groups too.
owner=$1
PATH=/usr/bin:/bin:$PATH
trap '' HUP INT TERM

state='' told=0 groups=''
while read -r word time ids; do
  if [ "$word" = groups ]; then told=$time groups=$ids; else state=$word; fi
done
[ "$state" = armed ] || exit 0

marked() {
  if [ -e /proc/self/limits ]; then
    grep -lsE "FLEET_TREE_$owner=|^Max file locks +${owner}[0-9]{8} " \
      /proc/[0-9]*/environ /proc/[0-9]*/limits | cut -d/ -f3
  else
    ps -axEww -o pid= -o ppid= -o pgid= -o etime= -o command= |
      awk -v owner="$owner" -v groups="$groups" -v age=$(($(date +%s) - told)) "$SELECTION"
  fi
}

# A process may fork between being found and being killed.
for _ in 1 2 3 4 5; do
  pids=$(marked)
  [ -n "$pids" ] || break
  # shellcheck disable=SC2086 # one argument per id
  kill -KILL $pids
done
