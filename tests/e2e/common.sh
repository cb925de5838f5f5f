# shellcheck shell=bash
# Output, assertions and waits.

# `run` sets $work, a folder that it removes on exit, and $logs, one that it keeps.
declare logs

step() { printf '== %s\n' "$1"; }

# fail MESSAGE [DETAIL...]
fail() {
  printf 'FAIL: %s\n' "$1" >&2
  [ $# = 1 ] || printf '%s\n' "${@:2}" >&2
  exit 1
}

# must COMMAND...: shows the command's output only if it fails.
must() {
  local output
  output=$("$@" 2>&1) || fail "$* exited with $?" "$output"
  printf '$ %s\n%s\n' "$*" "$output" >> "$logs/commands.log"
}

# expect WHAT EXPECTED ACTUAL
expect() {
  [ "$2" = "$3" ] || fail "$1" "expected: $2" "found:    $3"
}

# expect_text WHAT PART TEXT
expect_text() {
  [[ $3 == *"$2"* ]] || fail "$1" "expected to find: $2" "in: $3"
}

# expect_refusal RULE COMMAND...
expect_refusal() {
  local output
  if output=$("${@:2}" 2>&1); then fail "${*:2} passed, and $1 should have refused it" "$output"; fi
  expect_text "${*:2} failed for another reason" "denied the request: [$1]" "$output"
}

# eventually WHAT COMMAND...
eventually() {
  local output deadline=$((SECONDS + 180))
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < deadline)) || fail "timed out waiting until $1" "$output"
    sleep 0.5
  done
}
