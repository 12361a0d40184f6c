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
# Both sides are built on the current versions, so that only our own changes show.
(cd "$work" && GOWORK=$work/go.work go work init base "$ROOT/hack/current")
(cd "$work/base" && GOWORK=$work/go.work "$TOOLS/bin/apidiff" -m -w "$work/old" "$module")
(cd "$ROOT" && GOWORK=$ROOT/hack/current/go.work "$TOOLS/bin/apidiff" -m -w "$work/new" "$module")
"$TOOLS/bin/apidiff" -m -incompatible "$work/old" "$work/new" 2>"$work/log" >"$work/all" || { cat "$work/log" >&2; exit 1; }

# Nobody can import a command.
if grep -vE '^- (\./|package '"$module"'/)examples/' "$work/all"; then
	exit 1
fi
echo "no breaking change since $base"
