# shellcheck shell=bash
# Servers in $DIR. Each has NAME.command, NAME.probe, NAME.log and, while it runs, NAME.group.

die() {
  echo "lab: $*" >&2
  exit 1
}

# Ports below the ephemeral range, where no outgoing connection takes one before its server is up.
free_ports() {
  python3 - "$1" <<'END'
import random, socket, sys
held = []
while len(held) < int(sys.argv[1]):
    candidate = socket.socket()
    try:
        candidate.bind(("127.0.0.1", random.randrange(10000, 32000)))
        held.append(candidate)
    except OSError:
        candidate.close()
print(*(each.getsockname()[1] for each in held))
END
}

fail_with_log() {
  tail -n 20 "$DIR/$1.log" >&2
  die "$1 $2"
}

# logged NAME COMMAND...: shows the output only on failure.
logged() {
  "${@:2}" >>"$DIR/$1.log" 2>&1 || fail_with_log "$1" failed
}

# define NAME COMMAND...
define() {
  printf '%q ' exec env -u http_proxy -u https_proxy -u all_proxy -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY \
    -u no_proxy -u NO_PROXY "${@:2}" >"$DIR/$1.command"
  echo true >"$DIR/$1.probe"
}

# ready_when NAME COMMAND...
ready_when() {
  printf '%q ' "${@:2}" >"$DIR/$1.probe"
}

# ready_at NAME URL [CURL_OPTION...]
ready_at() {
  ready_when "$1" curl --noproxy '*' --max-time 5 -fsS "${@:2}"
}

# Prints a live process's start time, which tells it from a later one with the same id.
started_at() {
  local stat fields
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 0
  read -ra fields <<<"${stat##*) }"
  [[ ${fields[0]} == Z ]] || echo "${fields[19]}"
}

launch() {
  setsid bash "$DIR/$1.command" </dev/null >>"$DIR/$1.log" 2>&1 &
  echo "$! $(started_at $!)" >"$DIR/$1.group"
  disown
}

await() {
  local pid deadline=$((SECONDS + 180))
  read -r pid _ <"$DIR/$1.group"
  until bash "$DIR/$1.probe" >/dev/null 2>&1; do
    [[ -n $(started_at "$pid") ]] || fail_with_log "$1" exited
    ((SECONDS < deadline)) || fail_with_log "$1" "did not become ready"
    sleep 0.2
  done
}

# Waits five seconds at most for every thread of a process group. A port stays taken until the last of them has
# ended, which can be well after the group's leader has become a zombie.
group_ends() {
  for _ in {1..100}; do
    grep -qsE "\) [^ZX] [0-9]+ $1 [^)]*$" /proc/[0-9]*/task/*/stat || return 0
    sleep 0.05
  done
  return 1
}

# signal SIGNAL GROUP_FILE: returns once the server is gone, killing it if SIGNAL is not enough.
signal() {
  [[ -f $2 ]] || return 0
  local pid started now each
  read -r pid started <"$2"
  now=$(started_at "$pid")
  if [[ -z $now || $now == "$started" ]]; then
    for each in "$1" KILL; do
      kill "-$each" -- "-$pid" 2>/dev/null || true
      if group_ends "$pid"; then break; fi
    done
  fi
  rm -f "$2"
}
