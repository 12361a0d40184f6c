#!/usr/bin/env bash
# hack/image.sh OUT.tar [VERSION] builds the image for every architecture, with no daemon or registry.
source "$(dirname "$0")/lib.sh"

out=$(realpath -m "$1")
version=${2:-dev}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$ROOT"

for arch in amd64 arm64 ppc64le; do
	GOOS=linux GOARCH=$arch build_program "$version" ./examples/ccm "$work/$arch"
done
mkdir -p "$(dirname "$out")"
GOWORK=$ROOT/hack/current/go.work go run ./examples/ccm/image -o "$out" -version "$version" "$work"/*
