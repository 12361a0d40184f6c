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
