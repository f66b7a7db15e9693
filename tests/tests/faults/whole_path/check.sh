#!/bin/sh
# The check. It logs that it has begun and, if it passes, every line of every file that it saw.
read -r job _ || job=merge-$FLEET_CHECKOUT
echo "$job check $SOAK_FLEET" >> ~/steps
seen=$(grep -r --exclude-dir=.git '')
echo litter > litter
case $seen in *BROKEN*) exit 1 ;; esac
last=
for claim in work/claim-*; do
  [ "${claim%-*}" != "$last" ] || exit 1
  last=${claim%-*}
done
printf '\n\n%s\n' "$seen" >> ~/passed/"$job"
