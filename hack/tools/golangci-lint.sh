#!/usr/bin/env bash
source "$(dirname "$0")/../lib.sh"

version=2.12.2

installed golangci-lint $version && exit 0
if have micromamba && conda_install golangci-lint "golangci-lint=$version"; then
	ln -sf ../golangci-lint/bin/golangci-lint "$TOOLS/bin/golangci-lint"
else
	go_install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
mark_installed golangci-lint $version
