package guest

import (
	"fmt"
	"path/filepath"
	"strings"
)

// container returns the scripts that prepare and run the guest under systemd-nspawn. Its disk is an overlay in memory.
func (g *Guest) container(seed Seed) (prepare, run string) {
	prepare = fmt.Sprintf(`if [ ! -d /run/root ]; then
  mkdir /run/root /run/changes /run/work
  mount -t overlay -o 'lowerdir=%s/root,upperdir=/run/changes,workdir=/run/work' none /run/root
  mount -t sysfs -o ro none /sys
  mount -t cgroup2 none /sys/fs/cgroup
fi
cp -r files/. /run/root
`, g.image)
	run = `systemd-nspawn --boot --directory=/run/root --quiet --console=read-only --register=no --keep-unit --hostname=unset ` +
		`--resolv-conf=off --timezone=off --link-journal=no --bind="$PWD/agent.in:/agent.in" --bind="$PWD/agent.out:/agent.out" --private-network`
	if seed.volume != nil {
		run += ` --bind-ro="$PWD/seed:/var/lib/cloud/seed/nocloud"`
	}
	for i, nic := range g.machine.NICs {
		prepare += fmt.Sprintf("ip link delete port%d || :\nip link add port%[1]d up mtu 9000 master lan%d type veth peer name enp%[1]ds0 address %[3]s\n", i+1, nic.LAN, nic.MAC)
		run += fmt.Sprintf(" --network-interface=enp%ds0", i+1)
	}
	return prepare, run
}

// qemu returns the scripts that prepare and run the guest under emulation. The kernel has NVMe and ext4
// built in, so it needs no initrd; its first process unpacks the tests' files from a second disk.
// Its clock counts instructions, so that a busy host does not make systemd time out.
func (g *Guest) qemu() (prepare, run string) {
	prepare = fmt.Sprintf(`[ -e disk ] || qemu-img create -q -f qcow2 -F raw -b '%s/disk' disk
tar -C files -cf files.tar .
genisoimage -quiet -input-charset utf-8 -volid cidata -joliet -rock -output seed.iso seed
`, g.image)
	run = fmt.Sprintf(`QEMU_MODULE_DIR='%[1]s/usr/lib/x86_64-linux-gnu/qemu' qemu-system-x86_64 -L '%[1]s/usr/share/qemu' -L '%[1]s/usr/share/seabios' \
-machine q35,accel=tcg -icount shift=2 -m 768 -nodefaults -display none -no-reboot -device virtio-rng-pci -serial stdio -serial pipe:agent \
-kernel '%[2]s/kernel' -append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet systemd.show_status=1 panic=-1 mitigations=off no_timer_check cryptomgr.notests \
init=/bin/sh -- -c "mount -t devtmpfs none /dev; until tar -C / -xf /dev/nvme0n2; do sleep 1; done; exec /sbin/init"' \
-device nvme,serial=disks -drive if=none,id=root,file=disk,cache=unsafe -device nvme-ns,drive=root,nsid=1 \
-drive if=none,id=files,file=files.tar,format=raw -device nvme-ns,drive=files,nsid=2 \
-drive if=virtio,file=seed.iso,format=raw,readonly=on`, filepath.Join(g.image, "../host"), g.image)
	run = strings.ReplaceAll(run, "\\\n", "")
	for i, nic := range g.machine.NICs {
		prepare += fmt.Sprintf("ip link show port%d || ip tuntap add port%[1]d mode tap\nip link set port%[1]d up mtu 9000 master lan%d\n", i+1, nic.LAN)
		// A port of its own gives each NIC a bus, and so the name that it has on KubeVirt.
		run += fmt.Sprintf(" -device pcie-root-port,id=bus%d,chassis=%[1]d -netdev tap,id=net%[1]d,ifname=port%[1]d,script=no,downscript=no"+
			" -device virtio-net-pci,bus=bus%[1]d,netdev=net%[1]d,romfile=,mac=%s", i+1, nic.MAC)
	}
	return prepare, run
}
