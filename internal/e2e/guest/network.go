package guest

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/providerkit/providerkit/internal/testenv"
)

//go:embed agent.sh
var agent string

// Far4 and Far6 are behind every LAN's router, and DNS calls the first FarName.
const (
	Far4    = "198.51.100.1"
	Far6    = "2001:db8:ffff::1"
	FarName = "far.corp.test"
)

const lans = 4

// A Network is all that a guest can reach: four LANs in namespaces of their own, with no way out. LAN N has
// a router and DNS at 10.N.0.1 and fd00:N::1, and DNS at 10.N.0.53 too. Its Shell is the router's.
type Network struct {
	*Shell
	dir string // shared with the test
}

// NewNetwork makes a network, which ends with the test, and takes its guest and servers with it.
func NewNetwork(t *testing.T) *Network {
	t.Helper()
	tools := filepath.Dir(testenv.Tool(t, "guests/host/run/unshare"))
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to boot a guest")
	}
	dir, cgroup := t.TempDir(), newCgroup(t)
	inRead, inWrite, err := os.Pipe()
	check(t, err)
	outRead, outWrite, err := os.Pipe()
	check(t, err)

	// The agent is the namespaces' first process, so all in them ends when its input does.
	// It runs the machine's own programs too, which unshare's libraries may be too old for.
	cmd := exec.Command("/bin/sh", "-ec", `echo $$ >"$1/cgroup.procs"
exec unshare --net --mount --pid --cgroup --fork --kill-child --mount-proc env -u LD_LIBRARY_PATH sh -c "mount -t tmpfs none /run || exit
$2"`, "sh", cgroup, agent)
	cmd.Env = []string{"PATH=" + tools + ":/usr/bin:/bin"}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, inRead, outWrite, os.Stderr
	check(t, cmd.Start())
	_, _ = inRead.Close(), outWrite.Close()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	n := &Network{Shell: newShell(t, inWrite, outRead), dir: dir}
	n.answer()
	n.Run(fmt.Sprintf(`ip link set lo up
ip address add %s dev lo
ip address add %s dev lo
for n in $(seq 0 %d); do
  ip link add lan$n up type bridge
  ip address add 10.$n.0.1/24 dev lan$n
  ip address add 10.$n.0.53/24 dev lan$n
  ip address add fd00:$n::1/64 dev lan$n nodad
done`, Far4, Far6, lans-1))
	return n
}

// newCgroup makes one under our own, for a container's systemd to manage.
func newCgroup(t *testing.T) string {
	t.Helper()
	find := func(file, pattern string) string {
		text, _ := os.ReadFile(file)
		m := regexp.MustCompile("(?m)" + pattern).FindSubmatch(text)
		if m == nil {
			testenv.Missing(t, "cgroup v2, to boot a guest")
		}
		return string(m[1])
	}
	dir, err := os.MkdirTemp(filepath.Join(find("/proc/self/mounts", `^\S+ (\S+) cgroup2 `), find("/proc/self/cgroup", `^0::(.*)$`)), "providerkit-guest-")
	if err != nil {
		testenv.Missing(t, fmt.Sprintf("the right to make a cgroup (%v)", err))
	}
	t.Cleanup(func() {
		var dirs []string
		_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
		for _, path := range slices.Backward(dirs) {
			removeWhenEmpty(path)
		}
	})
	return dir
}

// removeWhenEmpty allows for the moment that a namespace's processes take to die.
func removeWhenEmpty(cgroup string) {
	for range 200 {
		if os.Remove(cgroup) == nil {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Serve starts DHCP and DNS in place of any earlier server, with further lines for dnsmasq's config. LAN N
// leases 10.N.0.host for two minutes, to be renewed every few seconds, with the search domain lanN.test.
func (n *Network) Serve(host int, config ...string) {
	n.t.Helper()
	n.StopServing()
	for lan := range lans {
		config = append(config, fmt.Sprintf("dhcp-range=set:lan%d,10.%[1]d.0.%d,10.%[1]d.0.%[2]d,2m\ndhcp-option=tag:lan%[1]d,option:domain-search,lan%[1]d.test", lan, host))
	}
	config = append(config, "no-resolv", "no-hosts", "local=/#/", "no-ping", "dhcp-authoritative", "leasefile-ro", "user=root", "group=root",
		"dhcp-option=option:T1,5", "dhcp-option=option:T2,60", "host-record="+FarName+","+Far4)
	check(n.t, os.WriteFile(filepath.Join(n.dir, "dnsmasq.conf"), []byte(strings.Join(config, "\n")+"\n"), 0o600))
	n.Run(`dnsmasq --conf-file="$PWD/dnsmasq.conf" --pid-file=/run/dnsmasq.pid --log-facility="$PWD/dnsmasq.log"`)
}

// StopServing stops DHCP and DNS.
func (n *Network) StopServing() {
	n.t.Helper()
	n.Run(`[ -f /run/dnsmasq.pid ] || exit 0
pid=$(cat /run/dnsmasq.pid)
rm /run/dnsmasq.pid
kill $pid
while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.1; done`)
}
