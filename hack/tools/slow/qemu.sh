#!/usr/bin/env bash
# Static qemu-user emulators in .tools/qemu, to run the image's foreign architectures.
source "$(dirname "$0")/../../lib.sh"
source "$(dirname "$0")/../debian.bash"

version=7.2

installed qemu $version && exit 0
need_debian "qemu-user"
debian_unpack bookworm qemu "qemu-user-static=1:$version*"
mv "$TOOLS"/qemu/usr/bin/qemu-{x86_64,aarch64,ppc64le}-static "$TOOLS/qemu/"
rm -r "$TOOLS/qemu/usr"
mark_installed qemu $version
