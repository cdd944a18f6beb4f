#!/usr/bin/env bash
# The primary dies after it has replicated a write and before it has answered.
# shellcheck source=examples/drills/lib.sh
. "$(dirname "$0")/lib.sh"

wrote_more_than() { [ "$(wc -l <"$work/written")" -gt "$1" ]; }

stored_unanswered() {
  [ "$("$work/app" "mongodb://${members[$1]}/?directConnection=true" read | cut -d' ' -f1)" -gt "$(wc -l <"$work/written")" ]
}

# failover RETRY_WRITES CAPTURE
failover() {
  start_set
  record_through_proxy "$2"
  "$work/app" "$proxy_uri&retryWrites=$1&w=majority" write >"$work/written" &
  local app_pid=$!
  await "the first writes" wrote_more_than 20

  # In production this moment is a matter of luck. The failpoint holds it open.
  admin 0 '{"configureFailPoint": "hangBeforeWaitingForWriteConcern", "mode": "alwaysOn"}' >/dev/null
  sleep 1
  await "the write to replicate" stored_unanswered 1
  await "the write to replicate" stored_unanswered 2
  kill_hard "${member_pids[0]}"

  await "writes to go on" wrote_more_than $(($(wc -l <"$work/written") + 20))
  kill -TERM $app_pid
  wait $app_pid
  stop_recording
  kill_hard "${member_pids[@]:1}"
}

say "With retryWrites=false, the application's own retry collides with the stored write."
failover false "$work/resent.pcapng"
judge 1 '[.findings[] | select(.rule == "duplicate-key-on-retry") | .count] == [1]' \
  analyze "$work/resent.pcapng" --fail-on warning

frames=$(jq -r '[.findings[] | select(.rule == "duplicate-key-on-retry") | .evidence[0] | .frame, .related[].frame] | join(",")' "$work/result.json")
servers=$(mongosleuth decode "$work/resent.pcapng" --frame "$frames" --command insert --format jsonl | jq -s '[.[].server] | unique | length')
[ "$servers" -eq 2 ] || fail "the two attempts should be on different members"

say "With retryable writes, the new primary recognises the retry."
failover true "$work/retried.pcapng"
judge 0 '[.findings[].rule] | contains(["lost-reply"]) and (contains(["duplicate-key-on-retry"]) | not)' \
  analyze "$work/retried.pcapng" --config "$outage_config" --fail-on warning --require duplicate-key-on-retry

say "Drill passed."
