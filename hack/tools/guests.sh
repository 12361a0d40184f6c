#!/usr/bin/env bash
# Debian images in .tools/guests, and the programs that boot them: systemd-nspawn, QEMU and dnsmasq.
source "$(dirname "$0")/../lib.sh"
source "$(dirname "$0")/debian.bash"

revision=1 # raise it to build everything again
host=$TOOLS/guests/host

need_debian "A guest"
[[ $(id -u) == 0 ]] || unavailable "A guest" "building and booting one needs root"
[[ $(dpkg --print-architecture) == amd64 ]] || unavailable "A guest" "the images are for amd64"

if ! installed guests-host $revision; then
	debian_unpack_all bookworm guests/host mmdebstrap systemd-container qemu-system-x86 qemu-utils genisoimage \
		e2fsprogs dnsmasq-base iproute2 util-linux mount openssh-client iputils-ping
	for program in usr/bin/{systemd-nspawn,qemu-system-x86_64,qemu-img,genisoimage,unshare,ssh,ssh-keygen} \
		usr/sbin/dnsmasq sbin/mke2fs bin/{ip,mount,ping}; do
		debian_wrap guests/host "$program"
	done
	mark_installed guests-host $revision
fi
"$host/run/unshare" --net --mount --pid --fork true 2>/dev/null || unavailable "A guest" "namespaces cannot be made"

# image NAME SUITE PACKAGES makes a root folder for containers, and a disk and a kernel for QEMU.
image() {
	local dir=$TOOLS/guests/$1 root=$TOOLS/guests/$1/root
	installed "guest-$1" $revision && return
	perl -c "$host/usr/bin/mmdebstrap" 2>/dev/null || unavailable "A guest" "building one needs Debian's perl package"
	rm -rf --one-file-system "$dir"
	mkdir -p "$dir"
	# The namespace takes mmdebstrap's mounts with it, however the build ends.
	# It runs the machine's own perl and apt, which the unpacked libraries may be too old for.
	"$host/run/unshare" --mount env -u LD_LIBRARY_PATH perl "$host/usr/bin/mmdebstrap" --quiet --mode=root --variant=apt \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg --aptopt="$(apt-config dump Acquire::http Acquire::https; echo "Acquire::Retries 3;")" \
		--dpkgopt=force-unsafe-io --customize-hook='rm -rf "$1"/usr/share/doc "$1"/usr/share/man "$1"/usr/share/locale' \
		--include=linux-image-cloud-amd64,tiny-initramfs,systemd-sysv,udev,dbus,apparmor,cloud-init \
		--include="isc-dhcp-client,iproute2,iputils-ping,openssh-server,sudo,$3" \
		"$2" "$root" "deb $(debian_mirror) $2 main"

	# A cloud image has nothing of the machine that built it.
	echo unset >"$root/etc/hostname"
	printf '127.0.0.1 localhost\n::1 localhost\n' >"$root/etc/hosts"
	rm -f "$root"/etc/ssh/ssh_host_* "$root/etc/resolv.conf"
	if [[ $3 == *systemd-resolved* ]]; then
		ln -s ../run/systemd/resolve/resolv.conf "$root/etc/resolv.conf"
		chroot "$root" systemctl --quiet enable systemd-networkd systemd-resolved
	else
		ln -s ../run/resolvconf/resolv.conf "$root/etc/resolv.conf"
	fi
	chroot "$root" systemctl --quiet mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer \
		{e2scrub_reap,getty-static,getty@,serial-getty@,console-getty,ldconfig}.service

	cp "$root"/boot/vmlinuz-* "$dir/kernel"
	"$host/run/mke2fs" -q -F -t ext4 -d "$root" "$dir/disk" 1G >/dev/null
	mark_installed "guest-$1" $revision
}

image debian12-netplan bookworm netplan.io,systemd-resolved
image debian13-netplan trixie netplan.io,systemd-resolved
image debian12-ifupdown bookworm ifupdown,ifenslave,vlan,bridge-utils,resolvconf
