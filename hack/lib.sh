# Shared by the scripts in hack/tools, each of which puts one pinned tool into .tools.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=$ROOT/.tools
mkdir -p "$TOOLS/bin" "$TOOLS/stamps"

# installed NAME VERSION succeeds if mark_installed recorded that version.
installed() { [[ $(cat "$TOOLS/stamps/$1" 2>/dev/null) == "$2" ]]; }
mark_installed() { echo "$2" >"$TOOLS/stamps/$1"; }

have() { command -v "$1" >/dev/null; }

# conda_install DIR SPEC... installs conda-forge packages into .tools/DIR.
conda_install() {
	local dir=$TOOLS/$1
	shift
	rm -rf "$dir"
	micromamba create --quiet --yes --root-prefix "$TOOLS/mamba" --prefix "$dir" \
		--override-channels --channel conda-forge "$@"
}

go_install() { GOWORK=off GOBIN=$TOOLS/bin go install "$1"; }

# build_program VERSION PACKAGE OUT builds what we ship: static, and on current versions.
build_program() {
	GOWORK=$ROOT/hack/current/go.work CGO_ENABLED=0 go build -trimpath -o "$3" \
		-ldflags "-s -w -X github.com/providerkit/providerkit/internal/buildinfo.version=$1" "$2"
}
