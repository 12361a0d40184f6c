#!/usr/bin/env bash
# etcd and etcdctl at the version that hack/etcd/go.mod pins, built into .tools/etcd.
source "$(dirname "$0")/../lib.sh"

export GOWORK=off
cd "$ROOT/hack/etcd"
version=$(cksum <go.mod)

installed etcd "$version" && exit 0
mkdir -p "$TOOLS/etcd"
go build -o "$TOOLS/etcd/etcd" go.etcd.io/etcd/server/v3
go build -o "$TOOLS/etcd/etcdctl" go.etcd.io/etcd/etcdctl/v3
mark_installed etcd "$version"
