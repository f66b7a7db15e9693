#!/bin/sh
# The agent. Its task is `job NUMBER KIND PAIR`, and it may be killed or run again at any line.
prompt=$(cat)
read -r job kind pair <<END
${prompt#*job number }
END
case ${prompt##*Your task:} in
  *"Other jobs' work has been merged"*) step=merge ;;
  *"not accepted yet"*) step=repair ;;
  *) step=task ;;
esac
step=$step${FLEET_EFFORT:+-$FLEET_EFFORT}
echo "$job $step $SOAK_FLEET" >> ~/steps

if [ "$kind" != idle ]; then
  if [ ! -s "work/$job" ]; then
    case $kind in
      rival) echo "$job" > "work/shared-$pair" ;;
      clash) echo "$job" > "work/claim-$pair-$job" ;;
    esac
    echo BROKEN > "work/$job"
  fi
  sleep 0.02
  case $kind:$step in
    hopeless:* | mend:task | hard:task | hard:repair) ;;
    *) echo good > "work/$job" ;;
  esac
fi
case $kind:$step in
  rival:merge*) echo both > "work/shared-$pair" ;;
  clash:merge*) rm -f "work/claim-$pair-$job" ;;
  commits:*) git add work && git commit -qm "Job $job" >&2 ;;
  messy:*) echo spoilt > node_modules/built; setsid sleep 600 > /dev/null 2>&1 & ;;
esac
case $prompt in *"Say that you were told"*) echo yes > "work/told-$job" ;; esac
echo "$SOAK_API_KEY" >&2
echo "$job $SOAK_API_KEY"
