#!/usr/bin/env bash
# Cluster API's controllers and CRDs, at the version that hack/clusterapi/go.mod pins, in .tools/cluster-api.
# Keep that file's other versions equal to hack/current's: the build then reuses the tests' compiled packages.
source "$(dirname "$0")/../lib.sh"

export GOWORK=off
cd "$ROOT/hack/clusterapi"
version=$(cat go.mod main.go | cksum)

installed cluster-api "$version" && exit 0
mkdir -p "$TOOLS/cluster-api/crds"
go build -ldflags='-s -w' -o "$TOOLS/cluster-api/controllers" .
module=$(go list -m -f '{{.Dir}}' sigs.k8s.io/cluster-api)
install -m 644 "$module"/config/crd/bases/cluster.x-k8s.io_*.yaml "$module"/bootstrap/kubeadm/config/crd/bases/*_kubeadmconfigs.yaml "$TOOLS/cluster-api/crds"
mark_installed cluster-api "$version"
