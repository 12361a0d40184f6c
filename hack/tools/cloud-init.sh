#!/usr/bin/env bash
# An old and a new cloud-init, with a Python to import them and netplan's parser, in .tools/cloud-init.
source "$(dirname "$0")/../lib.sh"
source "$(dirname "$0")/debian.bash"

old=22.4.2 # Debian 12
new=25.1.4 # Debian 13

installed cloud-init "$old-$new" && exit 0
need_debian cloud-init

debian_unpack_all bookworm cloud-init/python python3 libnetplan0 \
	python3-{configobj,jinja2,jsonpatch,jsonschema,netifaces,oauthlib,requests,serial,yaml}
debian_wrap cloud-init/python usr/bin/python3
debian_unpack bookworm cloud-init/old "cloud-init=$old*"
debian_unpack trixie cloud-init/new "cloud-init=$new*"
mark_installed cloud-init "$old-$new"
