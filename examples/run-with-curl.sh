#!/usr/bin/env bash
# Runs a matrix on a talkover server with curl and jq alone, and exits as `talkover run` would.
# The matrix may refer to no other file.
#
#   TALKOVER_TOKEN=… examples/run-with-curl.sh http://127.0.0.1:8000 talkover.yaml
set -euo pipefail
server=$1 matrix=$2

api() {
  curl --silent --show-error --fail-with-body ${TALKOVER_TOKEN:+--header "Authorization: Bearer $TALKOVER_TOKEN"} "$@"
}

run=$(api --header 'Content-Type: application/yaml' --data-binary "@$matrix" "$server/v1/runs") || {
  echo "$run" >&2
  [ -n "$run" ] && exit 2 || exit 3
}
url=$server/v1/runs/$(jq -r .id <<<"$run")

until [ "$(jq .progress.unfinished <<<"$run")" = 0 ]; do
  sleep 2
  run=$(api --retry 6 --retry-connrefused "$url") || exit 3
done

api "$url/summary.txt" && api --output talkover.xml "$url/junit.xml" || exit 3
case $(jq -r .gate.status <<<"$run") in
  passed) exit 0 ;;
  failed) exit 1 ;;
  *) exit 3 ;;
esac
