#!/usr/bin/env bash
# Lints the given modules as one workspace, so that the dependencies they share are analysed once.
source "$(dirname "$0")/lib.sh"
cd "$ROOT"

# A shared cache holds paths in other checkouts, and fails the run once one of them is deleted.
export GOLANGCI_LINT_CACHE=$TOOLS/golangci-cache
export GOWORK=$TOOLS/go.work
rm -f "$GOWORK" "$GOWORK.sum"
go work init "${@/#/$ROOT/}"
"$TOOLS/bin/golangci-lint" run --config .golangci.yml "${@/%//...}"
