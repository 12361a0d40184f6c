# Sourced by the scripts that unpack Debian packages into .tools. apt runs with state of its own
# there, so it needs no root and changes nothing on the machine.

# unavailable WHAT WHY ends the script. The tests that need WHAT then skip, which CI must not allow.
unavailable() {
	echo "$1 cannot be had here: $2. The tests that need it will skip." >&2
	[[ ${CI:-} != true ]] || exit 1
	exit 0
}

# debian_mirror prints the mirror that this machine's own release comes from.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		awk -v own="$(. /etc/os-release && echo "${VERSION_CODENAME:-}")" \
			'!found && ($1 == own || $1 == "stable" || $1 == "testing" || $1 == "unstable" || $1 == "sid") { print $2; found = 1 }'
}

# need_debian WHAT: the packages run on the machine's own C library, which must be Debian 12's or later.
need_debian() {
	local id version
	read -r id version < <(. /etc/os-release 2>/dev/null && echo "${ID:-none} ${VERSION_ID:-999}" || echo none 0)
	[[ $id == debian && $version -ge 12 ]] && have apt-get || unavailable "$1" "this is not Debian 12 or later"
	[[ -n $(debian_mirror) ]] || unavailable "$1" "apt's sources name no Debian mirror"
}

# debian_apt SUITE ARGS... runs apt-get on one release, as if nothing were installed.
debian_apt() {
	local suite=$1 state=$TOOLS/apt/$1
	shift
	mkdir -p "$state"/{lists/partial,cache/archives/partial,empty}
	: >"$state/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $suite main" >"$state/sources.list"
	# The machine's proxy settings apply; its hooks, which act on the machine's own apt state, do not.
	printf '#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >"$state/apt.conf"
	apt-get -qq -c "$state/apt.conf" -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/empty" \
		-o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::State::extended_states="$state/extended" \
		-o Dir::Cache="$state/cache" -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none "$@"
}

# debian_unpack SUITE DIR PACKAGE... unpacks the packages alone into .tools/DIR.
debian_unpack() {
	local suite=$1 dir=$TOOLS/$2 deb
	shift 2
	debian_apt "$suite" update --error-on=any
	rm -rf "$dir"
	mkdir -p "$dir/debs"
	(cd "$dir/debs" && debian_apt "$suite" download "$@")
	for deb in "$dir"/debs/*.deb; do dpkg-deb --extract "$deb" "$dir"; done
	rm -r "$dir/debs"
}

# debian_unpack_all SUITE DIR PACKAGE... also unpacks all that they depend on, but for the C library.
debian_unpack_all() {
	local suite=$1 dir=$2 all
	shift 2
	debian_apt "$suite" update --error-on=any
	all=$(debian_apt "$suite" install --simulate --no-install-recommends "$@" | awk '$1 == "Inst" && $2 !~ /^(libc6|libgcc-s1)$/ { print $2 }')
	# shellcheck disable=SC2086 # one word a package
	debian_unpack "$suite" "$dir" $all
}

# debian_wrap DIR PATH writes .tools/DIR/run/NAME, which runs the program at PATH on the unpacked libraries.
debian_wrap() {
	local dir=$TOOLS/$1 libs
	libs=$(cd "$dir" && for l in lib/*-linux-* usr/lib/*-linux-* usr/lib/*-linux-*/systemd; do [[ ! -d $l ]] || printf '$root/%s:' "$l"; done)
	mkdir -p "$dir/run"
	printf '#!/bin/sh\nroot=${0%%/*}/..\nLD_LIBRARY_PATH="%s" exec "$root/%s" "$@"\n' "${libs%:}" "$2" >"$dir/run/${2##*/}"
	chmod +x "$dir/run/${2##*/}"
}
