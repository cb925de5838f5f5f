# shellcheck shell=bash
# A loop of writes through each webhook entry. Two of the entries fail open, so a write that succeeds
# proves little: each must also show that helmfence answered.

declare work logs

# With the proxy a write costs one plain curl, and not the start of a kubectl.
start_proxy() {
  kubectl --as=bob proxy --port=8001 > "$logs/kubectl-proxy.log" 2>&1 &
  disown
  eventually "kubectl proxy answers" curl --silent --fail http://127.0.0.1:8001/readyz
}

# send WHAT CODE TEXT METHOD PATH BODY: the answer must have that status code and that text.
send() {
  local answer type=application/json
  [ "$4" != PATCH ] || type=application/merge-patch+json
  # Under curl's own name, the API server would indent its answer.
  answer=$(curl --silent --show-error --include --max-time 60 --user-agent writer \
    -X "$4" -H "Content-Type: $type" --data "$6" \
    "http://127.0.0.1:8001/apis/helm.toolkit.fluxcd.io/v2/namespaces/apps/helmreleases$5" 2>&1) || true
  [[ $answer == "HTTP/1.1 $2"*"$3"* ]] || fail "$1: expected $2 with $3, at $(date -u +%T)" "$answer"
  echo "$1" >> "$work/writes"
}

send_writes() {
  local probe round=0
  probe=$(release_manifest helmfence-probe)
  until [ -e "$work/stop-writes" ]; do
    round=$((round + 1))
    send "a change of values" 200 "\"round\":$round" PATCH /busy "{\"spec\": {\"values\": {\"round\": $round}}}"
    send "a suspension" 200 '"helmfence.dev/suspended-by":"bob"' PATCH /busy '{"spec": {"suspend": true}}'
    send "a resume" 200 '"suspend":false' PATCH /busy '{"spec": {"suspend": false}}'
    send "the probe, which fails closed" 201 Warning: POST '?dryRun=All' "$probe"
    send "lifting a hold" 403 '[hold-lifted]' PATCH /db '{"spec": {"suspend": false}}'
    send "removing a held delete's fence" 403 '[fence-removed]' PATCH /queue '{"metadata": {"finalizers": null}}'
    # Leaves the node some CPU.
    sleep 0.1
  done
}

# Also true if the loop has failed, which `under_writes` then reports.
has_sent() { (($(wc -l < "$work/writes") >= $1)) || ! kill -0 "$2"; }

# under_writes COMMAND...: the writes begin before the command and end after it.
under_writes() {
  local writer
  rm -f "$work/stop-writes"
  : > "$work/writes"
  send_writes &
  writer=$!
  eventually "the writes have begun" has_sent 12 "$writer"
  "$@"
  eventually "more writes have followed" has_sent $(($(wc -l < "$work/writes") + 12)) "$writer"
  touch "$work/stop-writes"
  wait "$writer" || fail "a write got the wrong answer during $1"
  echo "   $(wc -l < "$work/writes") writes, each with the right answer"
}
