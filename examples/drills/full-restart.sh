#!/usr/bin/env bash
# All members die at once and come back from a dump. A rolling restart would
# hide a broken restore, since each member would copy its indexes from a peer.
# shellcheck source=examples/drills/lib.sh
. "$(dirname "$0")/lib.sh"

# full_restart CAPTURE [MONGORESTORE ARGS...] leaves the restored set running.
full_restart() {
  record_through_proxy "$1"
  "$work/app" "$proxy_uri" read
  kill_hard "${member_pids[@]}"
  start_set
  mongorestore --quiet --uri "$set_uri" "${@:2}" "$work/dump"
  "$work/app" "$proxy_uri" read
  stop_recording
}

start_set
"$work/app" "$set_uri" seed
mongodump --quiet --uri "$set_uri" --db drill --out "$work/dump"

say "Restored without indexes, every member lacks both."
full_restart "$work/broken.pcapng" --noIndexRestore
judge 1 '[.findings[] | [.kind, (.members | length)]] == [["index-missing", 3], ["index-missing", 3]]' \
  restore-check "$work/dump" "$set_uri" --scan
judge 1 '[.findings[] | select(.rule == "index-lost") | .count] | add == 2' \
  analyze "$work/broken.pcapng" --fail-on warning

say "Restored properly, every member has all."
mongorestore --quiet --uri "$set_uri" --drop "$work/dump"
full_restart "$work/proper.pcapng"
judge 0 '.findings == [] and [.collections[].content.same] == [20, 20, 20]' \
  restore-check "$work/dump" "$set_uri" --hash
judge 0 'all(.findings[]; .rule != "index-lost")' \
  analyze "$work/proper.pcapng" --config "$outage_config" --fail-on warning --require index-lost

say "Drill passed."
