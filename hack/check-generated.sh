#!/usr/bin/env bash
# Fails if go generate would change a file.
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

generated() {
	grep -rlE --include='*.go' --exclude-dir=.tools '^// Code generated .* DO NOT EDIT\.$' . | sort | xargs cksum
}

before=$(generated)
PATH=$TOOLS/bin:$PATH go generate ./...
if ! diff <(echo "$before") <(generated); then
	echo "generated files were out of date and have been rewritten; commit them" >&2
	exit 1
fi
