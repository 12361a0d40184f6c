#!/usr/bin/env bash
# helm, for the chart's tests and for the manifest that is made from it.
source "$(dirname "$0")/../lib.sh"

version=4.2.0

installed helm $version && exit 0
if have micromamba && conda_install helm "kubernetes-helm=$version"; then
	ln -sf ../helm/bin/helm "$TOOLS/bin/helm"
else
	go_install "helm.sh/helm/v4/cmd/helm@v$version"
fi
mark_installed helm $version
