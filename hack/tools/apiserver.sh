#!/usr/bin/env bash
# kube-apiserver and its etcd, linked into .tools/envtest.
source "$(dirname "$0")/../lib.sh"

kubernetes=1.34.3
etcd=3.4.16
setup_envtest=v0.25.3

[[ -n ${KUBEBUILDER_ASSETS:-} ]] && exit 0
installed apiserver "$kubernetes-$etcd" && exit 0

if have micromamba && conda_install kubernetes "kubernetes-server=$kubernetes" "etcd=$etcd"; then
	assets=$TOOLS/kubernetes/bin
else
	go_install "sigs.k8s.io/controller-runtime/tools/setup-envtest@$setup_envtest"
	# envtest publishes only some patch releases.
	assets=$("$TOOLS/bin/setup-envtest" use "${kubernetes%.*}.1" --bin-dir "$TOOLS/setup-envtest" -p path)
fi
ln -sfn "$assets" "$TOOLS/envtest"
mark_installed apiserver "$kubernetes-$etcd"
