#!/usr/bin/env bash
# Lists the changes since commit BASE that would break a program, and fails if there is one.
source "$(dirname "$0")/lib.sh"

base=${1:?usage: make apidiff BASE=<commit>}
version=v0.0.0-20261121134650-e1094eeca1b5
installed apidiff $version || { go_install "golang.org/x/exp/cmd/apidiff@$version" && mark_installed apidiff $version; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
module=$(cd "$ROOT" && GOWORK=off go list -m)

mkdir "$work/base"
git -C "$ROOT" archive "$base" | tar -x -C "$work/base"
# describe DIR NAME writes a tree's API. Both are built on the current versions, so that only our own
# changes show, and without the nested modules, which apidiff would take for part of the library.
describe() {
	export GOWORK=$work/$2.work
	go work init "$1" "$ROOT/hack/current"
	(cd "$1" && "$TOOLS/bin/apidiff" -m -w "$work/$2" "$module")
}
describe "$work/base" old
describe "$ROOT" new
"$TOOLS/bin/apidiff" -m -incompatible "$work/old" "$work/new" 2>"$work/log" >"$work/all" || { cat "$work/log" >&2; exit 1; }

# Nobody can import a command.
if grep -vE '^- (\./|package '"$module"'/)examples/' "$work/all"; then
	exit 1
fi
echo "no breaking change since $base"
