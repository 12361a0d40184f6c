#!/usr/bin/env bash
source "$(dirname "$0")/../lib.sh"

version=v0.6.0

installed mockgen $version && exit 0
go_install "go.uber.org/mock/mockgen@$version"
mark_installed mockgen $version
