# Prints the ids of the processes to kill, from lines of: pid ppid pgid etime command environment.
# macOS hides the environment of its own programs, so besides those that show the mark of `owner` it
# takes the `groups` that were named `age` seconds ago, and all that descends from either.

# An elapsed time is written [[days-]hours:]minutes:seconds.
function seconds(elapsed,    part, n) {
  n = split(elapsed, part, /[-:]/)
  return part[n] + 60 * part[n - 1] + 3600 * part[n - 2] + 86400 * part[n - 3]
}

BEGIN { for (n = split(groups, list, " "); n > 0; n--) named[list[n]] = 1 }

{ parent[$1] = $2; group[$1] = $3 }

# A leader that is younger than the news of its group is a stranger, to whom the id has passed.
($1 in named) && seconds($4) + 2 < age { delete named[$1] }

index($0, "FLEET_TREE_" owner "=") { found[$1] = 1 }

END {
  do {
    grew = 0
    for (pid in parent)
      if (!(pid in found) && (parent[pid] in found || group[pid] in found || group[pid] in named))
        found[pid] = grew = 1
  } while (grew)
  for (pid in found) print pid
}
