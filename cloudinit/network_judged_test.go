package cloudinit_test

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/netconfig"

	"github.com/providerkit/providerkit/internal/testenv/judge"
)

var (
	addr     = netip.MustParseAddr
	prefix   = netip.MustParsePrefix
	versions = []cloudinit.NetworkVersion{cloudinit.V1, cloudinit.V2}
)

// flaws are what cloud-init itself loses or adds. Each must still be true. docs/cloud-init.md lists those
// that the default, v0, has.
var flaws = []struct{ when, fact string }{
	{`sles`, `lost .* (route|metric) `},
	{`old v. network-manager`, `lost .* metric `},
	{`old v. network-manager`, `added .* dhcp 6`},
	{`old v[02] (rhel|networkd)`, `lost .* metric `},
	{`old v[02] network-manager`, `lost .* route .*:.*/(48|0) `},
	{`old v[02] (rhel|networkd)`, `(lost|added) eth1 route ::/`},
	{`old v1 rhel|new v[02] rhel`, `(lost|added) eth1 metric 0.0.0.0/0`},
	{`new v[02] rhel`, `lost eth1 metric ::/0`},
	{`v1 netplan`, `lost dyn0 route `},
}

func TestCloudInitRendersWhatWasIntended(t *testing.T) {
	usual := netconfig.Static(prefix("192.0.2.10/24"), addr("192.0.2.1"), addr("192.0.2.53"))
	onlyV6 := netconfig.Static(prefix("2001:db8::10/64"), addr("fe80::1"), addr("2001:db8::53"))
	routed := netconfig.Dynamic("dyn0")
	routed.Interfaces[0].Routes = []netconfig.Route{{To: prefix("10.0.0.0/8"), Via: addr("192.0.2.2")}}
	configs := []netconfig.Config{
		usual, must(usual.WithMACs("12:00:00:00:53:01")), onlyV6, netconfig.Dynamic("eth0", "eth1"), routed,
		must(cloudinit.ParseNetwork(fixture("full.yaml"))),
	}
	seen, runs := map[int]bool{}, 0
	eachCloudInit(t, func(t *testing.T, j *judge.Judge) {
		runs++
		for _, config := range configs {
			renderings := map[string]facts{}
			for _, version := range append(versions, 0) {
				data := must(cloudinit.RenderNetwork(config, version))
				for _, guest := range guests {
					when, key := fmt.Sprintf("%s v%d %s", j.Age, version, guest), guest+string(data)
					if renderings[key] == nil {
						renderings[key] = rendered(j.Ask(t, judge.Request{Action: "render", Guest: guest, Data: data, Strict: true}))
					}
					got, want := renderings[key], intended(config)
					for how, differences := range map[string][]string{"lost": want.minus(got), "added": got.minus(want)} {
						for _, fact := range differences {
							i := slices.IndexFunc(flaws, func(f struct{ when, fact string }) bool {
								return regexp.MustCompile(f.when).MatchString(when) && regexp.MustCompile(f.fact).MatchString(how+" "+fact)
							})
							if seen[i] = true; i < 0 {
								t.Errorf("%s: %s %s", when, how, fact)
							}
						}
					}
				}
			}
		}
	})
	for i, flaw := range flaws {
		if runs == 2 && !seen[i] {
			t.Errorf("cloud-init no longer has the flaw %v", flaw)
		}
	}
}

func TestCloudInitStacksBondsVLANsAndBridges(t *testing.T) {
	config := must(cloudinit.ParseNetwork(fixture("full.yaml")))
	slices.Reverse(config.Interfaces)
	eachCloudInit(t, func(t *testing.T, j *judge.Judge) {
		want := layout(j.Ask(t, judge.Request{Action: "load", Data: fixture("full.yaml")}).Value)
		for _, version := range versions {
			data := must(cloudinit.RenderNetwork(config, version))
			if diff := cmp.Diff(want, layout(j.Ask(t, judge.Request{Action: "render", Guest: "netplan", Data: data, Strict: true}).Value)); diff != "" {
				t.Errorf("v%d on netplan: %s", version, diff)
			}
			files := fmt.Sprint(j.Ask(t, judge.Request{Action: "render", Guest: "sles", Data: data}).Files)
			for _, want := range []string{"BONDING_SLAVE_1=eth4", "mode=802.3ad", "miimon=100", "ETHERDEVICE=bond0", "VLAN_ID=7", "BRIDGE_PORTS=eth5"} {
				if !strings.Contains(files, want) {
					t.Errorf("v%d on SLES lacks %s", version, want)
				}
			}
			// sysconfig ignores v1's spelling of this, so the default is v2.
			if strings.Contains(files, "lacp_rate=fast") != (version == cloudinit.V2) {
				t.Errorf("v%d on SLES: the LACP rate is not as expected", version)
			}
		}
	})
}

func TestNetworkConfigPassesTheSchemas(t *testing.T) {
	j := judge.New.Start(t)
	folders := []string{""}
	if dir, ok := testenv.Corpus("cloud-init-schemas"); ok {
		folders = append(folders, dir)
	}
	config := must(cloudinit.ParseNetwork(fixture("full.yaml")))
	for _, folder := range folders {
		for _, version := range versions {
			data := must(cloudinit.RenderNetwork(config, version))
			if folder == "" && version == cloudinit.V1 {
				// This release's schema lacks a DHCP subnet's metric.
				data = regexp.MustCompile(` +metric: 300\n`).ReplaceAll(data, nil)
			}
			j.Ask(t, judge.Request{Action: "schema", Schemas: folder, Data: data})
		}
		if j.Try(t, judge.Request{Action: "schema", Schemas: folder, Data: []byte("{version: 1, config: [{type: physical}]}")}).Error == "" {
			t.Error("the schema accepts a NIC without a name")
		}
	}
}

func TestOutsideFilesKeepTheirMeaningOrAreRefusedByKey(t *testing.T) {
	names := []string{"testdata/full.yaml", "testdata/legacy.yaml"}
	want := len(names)
	if dir, ok := testenv.Corpus("network-config"); ok {
		names, want = append(names, must(filepath.Glob(dir+"/*.yaml"))...), want+15
	}
	eachCloudInit(t, func(t *testing.T, j *judge.Judge) {
		survivors := 0
		for _, name := range names {
			original := must(os.ReadFile(name))
			config, err := cloudinit.ParseNetwork(original)
			if err != nil {
				// Two of cloud-init's samples show every key at once, in a network that could not work.
				if !strings.Contains(err.Error(), `unsupported key "`) && !strings.Contains(err.Error(), "which a member cannot use") {
					t.Errorf("%s is refused, but for no key: %v", name, err)
				}
				t.Logf("%s is refused: %.60s", filepath.Base(name), err)
				continue
			}
			survivors++
			for _, version := range versions {
				own := strings.Contains(string(original), fmt.Sprint("version: ", version))
				ours, err := cloudinit.RenderNetwork(config, version)
				switch {
				case err == nil && own:
					sameMeaning(t, j, name, original, ours, guests...)
				case err == nil:
					sameMeaning(t, j, name, original, ours, "netplan")
				case own || !errors.Is(err, errors.ErrUnsupported):
					t.Errorf("%s as v%d: %v", name, version, err)
				}
			}
		}
		if t.Logf("%d of %d survive", survivors, len(names)); survivors < want {
			t.Errorf("want %d", want)
		}
	})
}

// sameMeaning lets ours gain only the routes and DNS that cloud-init drops from the original, and a member's MAC.
func sameMeaning(t *testing.T, j *judge.Judge, name string, original, ours []byte, guests ...string) {
	t.Helper()
	for _, guest := range guests {
		before := j.Try(t, judge.Request{Action: "render", Guest: guest, Data: original})
		if before.Error != "" && guest != "netplan" {
			continue
		}
		after := j.Ask(t, judge.Request{Action: "render", Guest: guest, Data: ours})
		want, got := rendered(before), rendered(after)
		for _, fact := range want.minus(got) {
			// Old cloud-init makes up the one, and for networkd copies a top-level route to NICs that cannot use it.
			_, route, _ := strings.Cut(fact, " ")
			if copied := guest == "networkd" && got["eth0 "+route] && want["eth0 "+route]; !copied && !strings.Contains(fact, "::/64") {
				t.Errorf("%s on %s: lost %s", name, guest, fact)
			}
		}
		for _, fact := range got.minus(want) {
			words := strings.Fields(fact)
			if !regexp.MustCompile(`^(dns|search) | (route|metric) |^(bond|br)\d+ mac `).MatchString(fact) || !strings.Contains(string(original), words[len(words)-1]) {
				t.Errorf("%s on %s: added %s", name, guest, fact)
			}
		}
		if diff := cmp.Diff(layout(before.Value), layout(after.Value)); diff != "" {
			t.Errorf("%s on %s: %s", name, guest, diff)
		}
	}
}

func TestTheDefaultIsRefusedExactlyWhereV2CrashesTheNetworkManagerRenderer(t *testing.T) {
	j := judge.New.Start(t)
	v4, v6 := netconfig.Route{To: prefix("0.0.0.0/0"), Via: addr("192.0.2.1"), Metric: 5}, netconfig.Route{To: prefix("::/0"), Via: addr("2001:db8::1"), Metric: 5}
	crashes := 0
	for _, routes := range [][]netconfig.Route{
		{v4}, {v6}, {v4, v6}, {v6, netconfig.DefaultRoute(v6.Via)}, {v6, {To: prefix("2001:db8:1::/48"), Via: v6.Via}}, {v4, netconfig.DefaultRoute(v6.Via)},
	} {
		for _, addresses := range [][]netip.Prefix{{prefix("192.0.2.10/24"), prefix("2001:db8::10/64")}, {prefix("2001:db8::10/64"), prefix("192.0.2.10/24")}} {
			config := netconfig.Dynamic("eth1", "eth2") // which v1 would lose on netplan
			config.Interfaces = append(config.Interfaces, netconfig.Interface{Name: "eth0", Addresses: addresses, Routes: routes})
			crash := j.Try(t, judge.Request{Action: "render", Guest: "network-manager", Data: must(cloudinit.RenderNetwork(config, cloudinit.V2))}).Error != ""
			_, err := cloudinit.RenderNetwork(config, 0)
			if (err != nil) != crash {
				t.Errorf("%v %v: the renderer crashes: %v; got %v", addresses, routes, crash, err)
			}
			if crash {
				crashes++
				wantError(t, err, "set NetworkVersion to V2 for a guest with netplan, or else to V1")
			}
		}
	}
	if crashes == 0 {
		t.Error("cloud-init no longer crashes")
	}
}

// This is why such a gateway gets v2: the other guests need no mark.
func TestWhichGuestsGetTheOnLinkMark(t *testing.T) {
	config := netconfig.Static(prefix("192.0.2.10/32"), addr("198.51.100.1"))
	eachCloudInit(t, func(t *testing.T, j *judge.Judge) {
		for _, version := range versions {
			for guest, mark := range map[string]string{"netplan": "on-link: true", "networkd": "GatewayOnLink=yes"} {
				files := fmt.Sprint(j.Ask(t, judge.Request{Action: "render", Guest: guest, Data: must(cloudinit.RenderNetwork(config, version))}).Files)
				want := version == cloudinit.V1 && j.Age == "new" || version == cloudinit.V2 && guest == "netplan"
				if strings.Contains(files, mark) != want {
					t.Errorf("v%d on %s: want the mark: %v\n%s", version, guest, want, files)
				}
			}
		}
	})
}
