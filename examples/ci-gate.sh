#!/usr/bin/env bash
# Runs your tests against the bundled server, and fails if their traffic is
# worse than a saved baseline's. See docs/gate-a-change.md.
#
# Usage: ci-gate.sh [--update] BASELINE COMMAND...
# Example: ci-gate.sh --update mongo-baseline.json npm test    # once, then commit the file
#          ci-gate.sh mongo-baseline.json npm test >comment.md
#
# COMMAND finds the server in $MONGODB_URI, and its output goes to standard error.
# Standard output is Markdown for a pull request.
# Exit status: 0 no regression, 1 a regression, 2 no verdict, as when COMMAND fails.
set -eu

update=false
if [ "${1-}" = --update ]; then
  update=true
  shift
fi
exec mongosleuth run --format markdown --update="$update" --baseline "${1-}" -- "${@:2}"
