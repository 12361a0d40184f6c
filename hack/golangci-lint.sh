#!/usr/bin/env bash
# Lints the given packages.
source "$(dirname "$0")/lib.sh"

# A shared cache holds paths in other checkouts, and fails the run once one of them is deleted.
export GOLANGCI_LINT_CACHE=$TOOLS/golangci-cache
"$TOOLS/bin/golangci-lint" run --config "$ROOT/.golangci.yml" "$@"
