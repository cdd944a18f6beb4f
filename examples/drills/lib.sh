#!/usr/bin/env bash
# What the drills share: a throwaway replica set on loopback, a recording, and checks.
# They need mongosleuth, mongod, mongodump, mongorestore, jq and go on PATH.
# shellcheck disable=SC2034 # the drills use these variables
set -euo pipefail

base=${DRILL_PORT:-27310}
members=("127.0.0.1:$base" "127.0.0.1:$((base + 1))" "127.0.0.1:$((base + 2))")
set_uri="mongodb://${members[0]},${members[1]},${members[2]}/?replicaSet=drill"
proxy_uri="mongodb://127.0.0.1:$((base + 3))/?replicaSet=drill"
member_pids=()
outage_config=$(dirname "${BASH_SOURCE[0]}")/outage.toml
work=$(mktemp -d)

finish() {
  local running
  mapfile -t running < <(jobs -pr)
  [ ${#running[@]} -eq 0 ] || kill_hard "${running[@]}"
  rm -rf "$work"
}
trap finish EXIT

(cd "$(dirname "${BASH_SOURCE[0]}")" && go build -o "$work/app" ./app)

say() { printf '\n### %s\n' "$*"; }

fail() {
  echo "drill failed: $*" >&2
  exit 1
}

kill_hard() {
  kill -KILL "$@"
  wait "$@" 2>/dev/null || true
}

# await WHAT COMMAND... repeats a command until it succeeds.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || fail "gave up waiting for $1"
    sleep 0.3
  done
}

# admin N JSON runs a command on member N.
admin() { "$work/app" "mongodb://${members[$1]}/?directConnection=true&serverSelectionTimeoutMS=3000" admin "$2"; }

has_role() { admin "$1" '{"hello": 1}' | jq -e ".$2"; }

# start_member N [MONGOD ARGS...] starts member N with no data.
start_member() {
  local dir=$work/member$1
  rm -rf "$dir" && mkdir "$dir"
  mongod --replSet drill --bind_ip 127.0.0.1 --port "${members[$1]#*:}" --nounixsocket --dbpath "$dir" \
    --wiredTigerCacheSizeGB 0.25 --setParameter enableTestCommands=1 "${@:2}" >"$dir.log" &
  member_pids[$1]=$!
}

# start_set starts an empty set with member 0 as primary.
start_set() {
  for n in 0 1 2; do
    start_member $n
  done
  for n in 0 1 2; do
    await "member $n to start" admin $n '{"ping": 1}'
  done
  admin 0 "$(jq -n '{replSetInitiate: {_id: "drill", settings: {electionTimeoutMillis: 4000},
    members: [$ARGS.positional | to_entries[] | {_id: .key, host: .value, priority: (3 - .key)}]}}' --args "${members[@]}")" >/dev/null
  await "a primary" has_role 0 isWritablePrimary
  await "a secondary" has_role 1 secondary
  await "a second secondary" has_role 2 secondary
}

# record FILE ARGS... starts mongosleuth capture.
record() {
  mongosleuth capture -w "$@" 2>"$1.log" &
  recorder_pid=$!
  await "the recording to start" grep -qi 'mongodb://\|capturing' "$1.log"
}

record_through_proxy() { record "$1" --listen "$((base + 3))" --upstream "$set_uri"; }

stop_recording() {
  kill -TERM "$recorder_pid"
  wait "$recorder_pid"
}

# judge STATUS FILTER ARGS... shows what mongosleuth ARGS says, and then holds
# it to an exit status, and its JSON to a jq filter.
judge() {
  local status=0
  mongosleuth "${@:3}" || true
  mongosleuth "${@:3}" --format json >"$work/result.json" 2>/dev/null || status=$?
  [ $status -eq "$1" ] || fail "mongosleuth $3 ended with status $status, not $1"
  jq -e "$2" "$work/result.json" >/dev/null || fail "the result of mongosleuth $3 does not satisfy: $2"
}
