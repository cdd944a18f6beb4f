#!/usr/bin/env bash
# Sends one capture to the release that you run and to the one that you want to
# run, and fails if the second gives other replies or errors, or is slower.
#
# Both servers must be scratch copies: they are sent the capture's writes and drops.
#
# Usage: upgrade-check.sh CAPTURE OLD_URI NEW_URI [REPLAY FLAGS...]
# Example: upgrade-check.sh shop.pcap env:OLD_URI env:NEW_URI --dump backup/ --ignore updatedAt
#
# The result is printed, or saved as $REPORTS/report.json if REPORTS is set.
# A query is slower only if it lost $LATENCY_FLOOR (0.5ms).
# Exit status: 0 no regression, 1 a regression, 2 no verdict.
set -euo pipefail

if [ $# -lt 3 ]; then
  echo "usage: $0 CAPTURE OLD_URI NEW_URI [REPLAY FLAGS...]" >&2
  exit 2
fi
mkdir -p "${REPORTS:-.}" || exit 2

exec mongosleuth replay "$1" --target "$2" --against "$3" --speed max --allow-writes --allow-drop \
  --fail-on-latency --latency-floor "${LATENCY_FLOOR:-0.5ms}" ${REPORTS:+-o "$REPORTS/report.json"} "${@:4}"
