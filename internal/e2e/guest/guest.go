// Package guest boots real Debian guests on a closed network, to see what they make of boot data.
//
// hack/tools/guests.sh builds the images. A container boots in seconds. QEMU takes minutes, and adds
// AppArmor, udev's names, a real seed volume, and a kernel with bonds and VLANs.
package guest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv"
)

// An Image is a Debian release with one way of managing the network.
type Image string

// The images. Debian 12 has cloud-init 22.4, and Debian 13 has 25.1. netplan comes with networkd and resolved.
const (
	Debian12Netplan  Image = "debian12-netplan"
	Debian13Netplan  Image = "debian13-netplan"
	Debian12Ifupdown Image = "debian12-ifupdown"
)

// A NIC is plugged into a LAN. The guest calls its first enp1s0, its second enp2s0, and so on.
type NIC struct {
	LAN int
	MAC string
}

// NICs returns a NIC on each LAN given.
func NICs(lans ...int) []NIC {
	nics := make([]NIC, len(lans))
	for i, lan := range lans {
		nics[i] = NIC{LAN: lan, MAC: fmt.Sprintf("52:54:00:00:00:%02x", i+1)}
	}
	return nics
}

// MACs returns those of nics, in order.
func MACs(nics []NIC) []string {
	macs := make([]string, len(nics))
	for i, nic := range nics {
		macs[i] = nic.MAC
	}
	return macs
}

// A Machine is what to boot.
type Machine struct {
	Image Image
	QEMU  bool // only `make test-slow` runs these
	NICs  []NIC
	Files map[string]string // added to the image, by absolute path; one that starts with #! is executable
}

// A Guest is a booted machine. Its Shell does not use the network.
type Guest struct {
	*Shell
	machine Machine
	network *Network
	image   string
}

// Boot starts the network's one guest, and returns once cloud-init has ended without an error.
func (n *Network) Boot(m Machine, seed Seed) *Guest {
	t := n.t
	t.Helper()
	if m.QEMU {
		testenv.Slow(t)
	}
	g := &Guest{machine: m, network: n, image: filepath.Dir(testenv.Tool(t, "guests/"+string(m.Image)+"/disk"))}
	n.Run("mkfifo agent.in agent.out")
	open := func(name string) *os.File {
		f, err := os.OpenFile(filepath.Join(n.dir, name), os.O_RDWR, 0)
		check(t, err)
		return f
	}
	g.Shell = newShell(t, open("agent.in"), open("agent.out"))
	t.Cleanup(func() { g.explain(t) })
	g.start(seed)
	return g
}

// Reboot shuts the guest down, and boots its disk again with seed.
func (g *Guest) Reboot(seed Seed) {
	g.t.Helper()
	g.network.Run("touch stopping")
	g.Run("systemd-run --quiet --no-block sh -c 'sleep 1; systemctl poweroff'")
	g.network.Run("until [ -e stopped ]; do sleep 0.2; done; rm stopping stopped")
	g.start(seed)
}

func (g *Guest) start(seed Seed) {
	g.t.Helper()
	g.network.Run("rm -rf files seed && mkdir files seed")
	for name, data := range seed.volume {
		g.write(filepath.Join("seed", name), string(data))
	}
	for path, text := range g.files(seed) {
		g.write(filepath.Join("files", path), text)
	}
	prepare, run := g.container(seed)
	if g.machine.QEMU {
		prepare, run = g.qemu()
	}
	g.network.Run(prepare)
	// If the guest dies, its agent's answer is a failure.
	g.network.Run(fmt.Sprintf("(set +e; %s >>console.log 2>&1; [ -e stopping ] || echo '1 ' >agent.out; touch stopped) &", run))
	if _, ok := g.answer(); !ok {
		g.t.Fatal("the guest did not start")
	}
	g.Expect("until [ -e /run/cloud-init/result.json ]; do sleep 0.5; done; cat /run/cloud-init/result.json", `"errors": \[\]`)
}

func (g *Guest) write(name, text string) {
	g.t.Helper()
	path, mode := filepath.Join(g.network.dir, name), os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	check(g.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(g.t, os.WriteFile(path, []byte(text), mode))
}

// files are what the tests add to an image.
func (g *Guest) files(seed Seed) map[string]string {
	start := "exec /usr/local/sbin/agent <>/agent.in 1<>/agent.out"
	if g.machine.QEMU {
		start = "exec <>/dev/ttyS1 >&0; stty raw -echo; exec /usr/local/sbin/agent"
	}
	files := map[string]string{
		"/usr/local/sbin/agent":                           agent,
		"/etc/systemd/system/agent.service":               "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/sh -c '" + start + "'\n",
		"/etc/systemd/system/sysinit.target.d/agent.conf": "[Unit]\nWants=agent.service\n",
		"/etc/systemd/system.conf.d/guestinfo.conf":       "[Manager]\nDefaultTimeoutStartSec=300\nDefaultEnvironment=" + seed.environment + "\n",
		// RSA keys and locales take long to make, and the disk cannot grow.
		"/etc/cloud/cloud.cfg.d/99-test.cfg": "datasource_list: [ " + seed.datasource + " ]\n" +
			"ssh_genkeytypes: [ed25519]\nlocale: C.UTF-8\nresize_rootfs: false\ngrowpart: {mode: 'off'}\n",
	}
	if !g.machine.QEMU {
		// netplan finds a NIC by its permanent MAC, and a veth has none.
		files["/etc/systemd/system/systemd-networkd.service.d/veth.conf"] = "[Service]\n" +
			"ExecStartPre=-+/bin/sh -c 'sed -i s/^PermanentMACAddress=/MACAddress=/ /run/systemd/network/*.network'\n"
	}
	maps.Copy(files, g.machine.Files)
	return files
}

func (g *Guest) explain(t *testing.T) {
	if t.Failed() {
		console, _ := os.ReadFile(filepath.Join(g.network.dir, "console.log"))
		t.Logf("the console ends:\n%s", console[max(0, len(console)-1500):])
	}
}
