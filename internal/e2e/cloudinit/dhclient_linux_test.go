package cloudinit_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/internal/testenv"

	"github.com/providerkit/providerkit/internal/testenv/judge"
)

// A guest is a shell in new network, mount and process namespaces, with its own /etc, /run and /var/lib.
// Its NICs lead only to a second namespace, made inside it, for the DHCP servers. Ending the shell ends them all.
type guest struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Reader
}

const isolate = `set -e
mount -t proc proc /proc
mount -t tmpfs none /run
mount -t tmpfs none /var/lib
mkdir /run/etc
cp /etc/passwd /etc/group /run/etc
mount --bind /run/etc /etc
[ ! -e /etc/resolv.conf ]
ln -s /run/netconfig/resolv.conf /etc/resolv.conf
ip netns add servers`

func newGuest(t *testing.T, nics ...string) *guest {
	t.Helper()
	tools := filepath.Dir(testenv.Tool(t, "dhcp/run/dhclient"))
	userData := must(cloudinit.Data{Bootstrap: must(os.ReadFile(filepath.Join(testenv.Root(), "cloudinit/testdata/bootstrap.yaml"))), DHClient: nics}.KubeVirt())["userdata"]
	bootcmd := filepath.Join(t.TempDir(), "bootcmd")
	script := judge.New.Start(t).Ask(t, judge.Request{Action: "merge", Data: userData, Strict: true}).Files["bootcmd"]
	if err := os.WriteFile(bootcmd, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}

	cmd := exec.Command("/bin/sh")
	cmd.Env = []string{"PATH=" + tools + ":/usr/bin:/bin", "BOOTCMD=" + bootcmd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	g := &guest{t: t, in: must(cmd.StdinPipe()), out: bufio.NewReader(must(cmd.StdoutPipe()))}
	if err := cmd.Start(); err != nil {
		testenv.Missing(t, fmt.Sprintf("the right to make namespaces (%v)", err))
	}
	deadline := time.AfterFunc(5*time.Minute, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		deadline.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if out, ok := g.try(isolate); !ok {
		testenv.Missing(t, "the right to mount in a namespace ("+out+")")
	}
	for _, nic := range nics {
		g.run(fmt.Sprintf("ip link add %[1]s type veth peer name s-%[1]s netns servers && ip -n servers link set s-%[1]s up", nic))
	}
	return g
}

// try, like cloud-init, waits for the script's output to be closed as well as for its end.
func (g *guest) try(script string) (string, bool) {
	g.t.Helper()
	fmt.Fprintf(g.in, "out=$(exec 2>&1 </dev/null\n%s\n); printf '%%s\\000%%s\\000' $? \"$out\"\n", script)
	status, _ := g.out.ReadString(0)
	out, err := g.out.ReadString(0)
	if err != nil {
		g.t.Fatalf("%s never returned: %v", script, err)
	}
	return strings.TrimSuffix(out, "\x00"), status == "0\x00"
}

func (g *guest) run(script string) string {
	g.t.Helper()
	out, ok := g.try(script)
	if !ok {
		g.t.Fatalf("%s failed: %s", script, out)
	}
	return out
}

func (g *guest) boot() { g.t.Helper(); g.run(`sh "$BOOTCMD"`) }

// serve leases the one address subnet.host to nic, to be renewed every few seconds, in place of any earlier server.
func (g *guest) serve(nic, subnet string, host int, options ...string) {
	g.t.Helper()
	g.run(fmt.Sprintf(`set -e
if [ -f /run/s-%[1]s.pid ]; then
  pid=$(cat /run/s-%[1]s.pid); kill $pid
  while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.1; done
fi
ip -n servers address replace %[2]s.1/24 dev s-%[1]s
ip netns exec servers dnsmasq --conf-file=/dev/null --port=0 --no-resolv --no-hosts --interface=s-%[1]s --except-interface=lo \
  --bind-interfaces --no-ping --dhcp-authoritative --dhcp-range=%[2]s.%[3]d,%[2]s.%[3]d,255.255.255.0,2m \
  --dhcp-option=option:T1,3 --dhcp-option=option:T2,6 --dhcp-leasefile=/run/s-%[1]s-%[3]d.leases \
  --pid-file=/run/s-%[1]s.pid --user=root --group=root --log-facility=/run/s-%[1]s.log %[4]s`,
		nic, subnet, host, strings.Join(append([]string{""}, options...), " --dhcp-option=")))
}

const showState = "ip -4 -o address; ip -o link; ip -4 route; cat /etc/resolv.conf"

// await waits until the output of script matches each pattern, and no pattern that starts with "!".
func (g *guest) await(script string, patterns ...string) {
	g.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		out, _ := g.try(script)
		var unmet []string
		for _, pattern := range patterns {
			expr, negated := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)"+expr).MatchString(out) == negated {
				unmet = append(unmet, pattern)
			}
		}
		if unmet == nil {
			return
		}
		if time.Now().After(deadline) {
			g.t.Fatalf("still waiting for %q in:\n%s", unmet, out)
		}
	}
}

// clients prints how many dhclients are alive.
const clients = `n=0; for p in /proc/[0-9]*; do
  grep -qs '^Name:.dhclient' $p/status && grep -qs '^State:.[^Z]' $p/status && n=$((n + 1))
done; echo $n`

func TestDHClientLeaseAndRenewalKeepAVirtualIP(t *testing.T) {
	t.Parallel()
	g := newGuest(t, "eth0")
	g.serve("eth0", "192.0.2", 100, "option:router,192.0.2.1,192.0.2.2", "option:dns-server,192.0.2.53,192.0.2.54",
		"option:domain-search,a.example,b.example", "option:mtu,1400")
	g.boot()
	g.await(showState, `eth0 +inet 192.0.2.100/24 brd 192.0.2.255`, `eth0.* mtu 1400`,
		`^default via 192.0.2.1 dev eth0 .*metric 100`, `^default via 192.0.2.2 dev eth0 .*metric 101`,
		`^search a.example b.example\nnameserver 192.0.2.53\nnameserver 192.0.2.54$`)

	g.run("ip address add 192.0.2.200/24 dev eth0 && ip address add 192.0.2.201/32 dev eth0 && ip route add 10.1.0.0/16 via 192.0.2.9")
	g.boot() // a second time
	g.serve("eth0", "192.0.2", 100, "option:router,192.0.2.2", "option:dns-server,192.0.2.55")
	g.await(showState, `^nameserver 192.0.2.55`)
	others := []string{`inet 192.0.2.200/24`, `inet 192.0.2.201/32`, `^10.1.0.0/16 via 192.0.2.9`}
	g.await(showState, append(others, `inet 192.0.2.100/24`, `^default via 192.0.2.2 .*metric 100`, `!default via 192.0.2.1 `, `!metric 101`, `!192.0.2.53`)...)
	g.await(clients, `^1$`)

	g.serve("eth0", "192.0.2", 101, "option:router,192.0.2.1")
	g.await(showState, append(others, `inet 192.0.2.101/24`, `!inet 192.0.2.100/`, `^default via 192.0.2.1 .*src 192.0.2.101`)...)
}

func TestDHClientNeitherBlocksNorGivesUpWithoutAServer(t *testing.T) {
	t.Parallel()
	g := newGuest(t, "eth0")
	g.boot()
	g.await(clients, `^[12]$`)
	g.await("ls /run/providerkit-dhclient", `eth0.address`) // only a FAIL can have made it
	g.serve("eth0", "192.0.2", 100)
	g.await(showState, `inet 192.0.2.100/24`, `^default via 192.0.2.1 `)

	pid := g.run("until [ -s /run/providerkit-dhclient/eth0.pid ]; do sleep 0.1; done; cat /run/providerkit-dhclient/eth0.pid")
	g.run("kill " + pid)
	g.await("cat /run/providerkit-dhclient/eth0.pid", `^\d+$`, `!^`+pid+`$`)
}

func TestDHClientOnSeveralNICsWithClasslessRoutesAndExpiry(t *testing.T) {
	t.Parallel()
	g := newGuest(t, "eth0", "eth1")
	g.run("mkdir /run/netconfig && printf 'nameserver 203.0.113.53\noptions ndots:1\n' >/etc/resolv.conf")
	g.serve("eth0", "192.0.2", 100, "option:dns-server,192.0.2.53", "option:domain-name,a.example")
	g.serve("eth1", "198.51.100", 100, "option:router,198.51.100.9", "option:dns-server,198.51.100.53,192.0.2.53",
		"121,10.0.0.0/8,198.51.100.2,172.16.4.0/22,0.0.0.0,203.0.113.7/32,198.51.100.3,0.0.0.0/0,198.51.100.1")
	g.boot()
	g.await(showState, `eth0 +inet 192.0.2.100/24`, `eth1 +inet 198.51.100.100/24`,
		`^default via 192.0.2.1 dev eth0 .*metric 100`, `^default via 198.51.100.1 dev eth1 .*metric 200`, `!via 198.51.100.9`,
		`^10.0.0.0/8 via 198.51.100.2 dev eth1`, `^172.16.4.0/22 dev eth1 .*scope link`, `^203.0.113.7 via 198.51.100.3`,
		`^search a.example\nnameserver 192.0.2.53\nnameserver 198.51.100.53\noptions ndots:1$`)

	// dnsmasq's shortest lease is two minutes, so the client is told to take its next one for eight seconds.
	g.run(`ip address add 198.51.100.200/24 dev eth1
echo 'supersede dhcp-lease-time 8;' >>/run/providerkit-dhclient/conf`)
	expire := func(nic string) {
		pidFile := "/run/providerkit-dhclient/" + nic + ".pid"
		g.await("cat "+pidFile, `^\d+$`)
		pid := g.run("cat " + pidFile)
		g.run("kill " + pid)
		g.await("cat "+pidFile, `^\d+$`, `!^`+pid+`$`)
		g.run("kill $(cat /run/s-" + nic + ".pid) && rm -f /run/s-" + nic + ".pid")
	}
	expire("eth1")
	g.await(showState, `!inet 198.51.100.100/`, `!proto dhcp.* metric 200`, `!198.51.100.53`, `inet 198.51.100.200/24`, `^default via 192.0.2.1`, `^nameserver 192.0.2.53`)
	expire("eth0")
	g.await(showState, `!^default`, `^nameserver 203.0.113.53\noptions ndots:1$`)

	g.serve("eth1", "198.51.100", 100)
	g.await(showState, `inet 198.51.100.100/24`, `^default via 198.51.100.1 `)
}

func TestMain(m *testing.M) { os.Exit(judge.Main(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
