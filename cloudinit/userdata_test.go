package cloudinit_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/netconfig"
)

const ignition = `{"ignition":{"version":"2.3.0"},` + "\r\n" + `"storage":{"files":[{"contents":{"source":"data:,{{x"}}]}}`

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	z := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(z.Write(data))
	must(0, z.Close())
	return out.Bytes()
}

func TestAPayloadAloneIsDeliveredAsItIs(t *testing.T) {
	for _, payload := range []string{string(fixture("bootstrap.yaml")), ignition, "#!/bin/sh\nexit\n", "#include\nfile:///x\n"} {
		if got := must(cloudinit.Data{Bootstrap: []byte(payload), Snippets: nil}.UserData()); string(got) != payload {
			t.Errorf("%q became %q", payload, got)
		}
	}
	if got := must(cloudinit.Data{Snippets: snippets("", "#cloud-config\n# nothing yet\n")}.UserData()); got != nil {
		t.Errorf("empty snippets became %q", got)
	}
}

func TestUserDataAsPeopleSaveItReadsLikeTheCleanOne(t *testing.T) {
	const extra = "#cloud-config\nruncmd:\n- |\n  a\n  b\n"
	for name, save := range map[string]func(string) string{
		"CRLF":        func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"BOM":         func(s string) string { return "\ufeff" + s },
		"UTF-16":      utf16LE,
		"gzip":        func(s string) string { return string(gzipped([]byte(s))) },
		"blank first": func(s string) string { return "\n" + s },
	} {
		for _, single := range []bool{false, true} {
			want := must(cloudinit.Data{Bootstrap: fixture("bootstrap.yaml"), Snippets: snippets(extra), Single: single}.UserData())
			got, err := cloudinit.Data{Bootstrap: []byte(save(string(fixture("bootstrap.yaml")))), Snippets: snippets(save(extra)), Single: single}.UserData()
			if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
				t.Errorf("%s: %v %s", name, err, diff)
			}
		}
	}
}

func TestUserDataIsByteStable(t *testing.T) {
	data := machine()
	data.Bootstrap = append(data.Bootstrap, "ntp:\nmounts:\n"...) // which multipart has to seed
	data.Snippets = append(data.Snippets, snippets("ntp: {enabled: true, pools: [a]}\nmounts: [[a]]", "#!/bin/sh\n")...)
	for _, data.Single = range []bool{false, true} {
		first := must(data.UserData())
		for range 10 {
			if diff := cmp.Diff(string(first), string(must(data.UserData()))); diff != "" {
				t.Fatalf("single=%v: %s", data.Single, diff)
			}
		}
	}
}

func TestEveryConflictIsReportedWithoutItsValues(t *testing.T) {
	for _, single := range []bool{false, true} {
		_, err := cloudinit.Data{
			Single:    single,
			Hostname:  "worker-1",
			Bootstrap: []byte("#cloud-config\nntp: {enabled: yes, ntp_client: hunter2}\nmode: 0644\ngroups: a\nwrite_files: [{path: /a, content: hunter2}, {path: /b}, {path: /c}]"),
			Snippets: []cloudinit.Snippet{{Name: "extra.yaml", Data: []byte(
				"hostname: other\nntp: {enabled: true, ntp_client: hunter3}\nmode: '0644'\ngroups: [b]\nwrite_files: [{path: //a}, {path: /b, append: true}, {path: /c}]")}},
		}.UserData()
		want := `additions and extra.yaml give hostname different values; remove one
bootstrap and extra.yaml give ntp.ntp_client different values; remove one
bootstrap and extra.yaml give mode different values; remove one
bootstrap and extra.yaml give groups different values; remove one
bootstrap and extra.yaml give write_files[/a] different values; remove one`
		if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" || !errors.As(err, new(*cloudinit.ConflictError)) {
			t.Errorf("single=%v: %T %s", single, err, diff)
		}
	}
}

func TestWhatCloudInitWouldLoseIsAnErrorWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"#cloud-config\nruncmd: [a]\npassword: 'hunter2\n":        "line 3: not valid YAML",
		"\n\n#cloud-config\npassword: *hunter2\n":                 "line 4: not valid YAML: an alias has no anchor",
		"password: !hunter2 x\n":                                  "line 1: cloud-init does not know this YAML tag",
		"#cloud-config\n- hunter2\n":                              "line 2: a cloud-config is made of",
		"#cloud-config\nruncmd: [a]\nruncmd: [hunter2]\n":         `line 3: the key "runcmd" is repeated`,
		"#cloud-config\nhostname: {{ hunter2 }}\n":                "line 2: a key is a list or a map",
		"#cloud-config\n## template: jinja\n":                     "line 2: \"## template: jinja\" works only as the first line",
		"# mine\n---\n" + jinjaConfig:                             "line 3: \"## template: jinja\" works only as the first line",
		"#cloud-config\nmerge_how: dict(replace)\n":               "line 2: merge_how could replace",
		jinjaConfig + "runcmd:\n- echo ${#hunter2}\n":             "line 4: the jinja tag that opens with {# is never closed",
		jinjaConfig + "runcmd:\n- echo {{.hunter2}}\n":            "line 4: what is between {{ and }}",
		jinjaConfig + "{% if hunter2 %}\n":                        "line 3: this jinja block is never ended",
		jinjaConfig + "a: {{ x }}\nb: hunter2: c\n":               "line 4: not valid YAML",
		"#include\nfile:///hunter2\n":                             "could replace the bootstrap's commands",
		ignition:                                                  "is Ignition",
		string(gzipped([]byte("#cloud-config\nhunter2: 1"))[:20]): "reading gzip",
	} {
		_, err := cloudinit.Data{Bootstrap: fixture("bootstrap.yaml"), Snippets: snippets(text)}.UserData()
		if wantError(t, err, "Snippets[0]", want); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the error quotes a value: %v", err)
		}
	}
	for _, tc := range []struct {
		data cloudinit.Data
		want []string
	}{
		{cloudinit.Data{Bootstrap: []byte("runcmd: [a]")}, []string{"bootstrap: line 1: the first line is not a header"}},
		{cloudinit.Data{Bootstrap: []byte("x"), Format: "butane"}, []string{`"butane" is not`}},
		{cloudinit.Data{Format: cloudinit.CloudConfig}, []string{"payload is empty"}},
		{cloudinit.Data{Hostname: "a_b", InstanceID: "a b", DHClient: []string{"eth0", "eth0", "-d"}}, []string{"not a hostname", "instance ID", "DHClient[1]", "DHClient[2]"}},
		{cloudinit.Data{DHClient: []string{"eth0"}, Network: netconfig.Dynamic("eth0")}, []string{"choose one"}},
		{cloudinit.Data{Additions: cloudinit.Additions{
			Users: []cloudinit.User{{}}, SSHKeys: []string{"a\nb"}, Packages: []string{""}, Commands: []cloudinit.Command{{}, {"a\x00"}},
			Files: []cloudinit.File{{Path: "etc/x", Mode: 644}}, GuestAgent: "other",
		}}, []string{"Users[0].Name", "SSHKeys[0]", "Packages[0]", "Commands[0]", "Commands[1]", "Files[0].Path", "Files[0].Mode", "GuestAgent"}},
	} {
		_, err := tc.data.UserData()
		wantError(t, err, tc.want...)
	}
}

func TestNoEntryMayCostTheBootstrapItsCommandsOrFiles(t *testing.T) {
	compose := func(text string, single bool) error {
		_, err := cloudinit.Data{Bootstrap: fixture("bootstrap.yaml"), Single: single, Snippets: []cloudinit.Snippet{{Data: []byte(text), Before: true}}}.UserData()
		return err
	}
	for _, single := range []bool{false, true} {
		for text, want := range map[string]string{
			"runcmd:\n- a\n- echo \"token: hunter2\" >>/etc/x\n":         "line 3: a colon and a space make this command a map",
			jinjaConfig + "runcmd:\n- echo name: {{ local_hostname }}\n": "line 4: a colon and a space",
			"bootcmd:\n- true\n":                                            "line 2: this command is a boolean",
			"runcmd:\n- |\n  hunter2\n  exit 0\n":                           "line 2: all of runcmd is one script",
			"write_files:\n- /etc/hunter2\n":                                "line 2: this entry of write_files is not a map",
			"write_files:\n- path: /a\n  content:\n    token: hunter2\n":    "line 4: this file's content is not text",
			"write_files:\n- path: /proc/sys/vm/swappiness\n  content: 1\n": "line 3: this file's content is not text",
		} {
			err := compose(text, single)
			if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("the error quotes a value: %v", err)
			}
		}
		must(0, compose("runcmd:\n- 'true'\n-\n- [sleep, 1]\n- test -f /a || exit 0\nwrite_files:\n- {path: /a, content: '1'}\n- {path: /b}\n", single))
	}
	must(0, compose(jinjaConfig+"runcmd:\n- {% if x %}'echo a: b'{% endif %}\n", false))

	additions := cloudinit.Additions{Users: []cloudinit.User{{Name: "ops"}}, Files: []cloudinit.File{{Path: "/a", Owner: "ops:ops"}}}
	_, err := cloudinit.Data{Additions: additions}.UserData()
	wantError(t, err, "Files[0].Owner", "set Defer")
}

func TestASnippetMayStateTheUsualMergeRule(t *testing.T) {
	rule := "merge_how: [{name: list, settings: [append]}, {name: dict, settings: [no_replace, recurse_list]}]\nruncmd: [b]"
	out := must(cloudinit.Data{Bootstrap: []byte("#cloud-config\nruncmd:\n- a\n"), Snippets: snippets(rule), Single: true}.UserData())
	if string(out) != "#cloud-config\nruncmd:\n- a\n- b\n" {
		t.Errorf("got %q", out)
	}
}

func TestThePayloadDecidesWhetherTheDefaultUserStays(t *testing.T) {
	out := must(cloudinit.Data{
		Bootstrap: []byte("#cloud-config\nusers:\n- name: capv\n"), Single: true,
		Additions: cloudinit.Additions{Users: []cloudinit.User{{Name: "ops"}}},
	}.UserData())
	if string(out) != "#cloud-config\nusers:\n- name: \"ops\"\n- name: capv\n" {
		t.Errorf("got %q", out)
	}
}

func TestASingleDocumentRefusesJinjaThatItWouldChange(t *testing.T) {
	for _, tc := range [][2]string{
		{jinjaConfig + "{% if x %}\nruncmd:\n- a\n{% endif %}\n", "runcmd: [b]"},
		{jinjaConfig + "runcmd:\n{% if x -%}\n  - a\n{% endif %}\n", "runcmd: [b]"},
		{jinjaConfig + "runcmd:\n  - a\n{%- if x %}\n\n  - b\n{%- endif %}\n", "runcmd: [b]"},
		{jinjaConfig + "ntp:\n{% if x %}\n  enabled: true\n{% endif %}\n", "ntp: {servers: [b]}"},
		{jinjaConfig + "ntp:\n  x: |\n      {{ y | indent(6) }}\n", "ntp: {servers: [b]}"},
		{jinjaConfig + "runcmd:\n- a\n", jinjaConfig + "runcmd:\n{% if x %}\n- b\n{% endif %}\n"},
	} {
		data := cloudinit.Data{Bootstrap: []byte(tc[0]), Snippets: snippets(tc[1])}
		must(data.UserData())
		data.Single = true
		if out, err := data.UserData(); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%q: got %v\n%s", tc, err, out)
		}
	}
}

func TestIgnitionIsRefusedRatherThanMangled(t *testing.T) {
	for field, data := range map[string]cloudinit.Data{
		"Additions": {Additions: cloudinit.Additions{GuestAgent: cloudinit.VMwareTools}},
		"Snippets":  {Snippets: snippets("runcmd: [a]")},
		"DHClient":  {DHClient: []string{"eth0"}},
		"Network":   {Network: netconfig.Static(prefix("192.0.2.10/24"), netip.Addr{})},
		"Hostname":  {Hostname: "worker-1"},
	} {
		data.Bootstrap = []byte(ignition)
		_, err := data.UserData()
		if wantError(t, err, "Ignition, which cannot carry "+field); !errors.Is(err, errors.ErrUnsupported) {
			t.Error("the error does not match ErrUnsupported")
		}
	}
	_, err := cloudinit.Data{Bootstrap: []byte(ignition), Format: cloudinit.CloudConfig}.UserData()
	wantError(t, err, "the payload is Ignition")
	_, err = cloudinit.Data{Bootstrap: fixture("bootstrap.yaml"), Format: cloudinit.Ignition}.UserData()
	wantError(t, err, "not JSON")
	_, err = cloudinit.Data{Bootstrap: []byte("## template: jinja\n" + `{"ignition":{"version":"2.3.0"}}`), Hostname: "worker-1"}.UserData()
	wantError(t, err, "bootstrap: line 1: only a cloud-config, a script or a boothook can be a template")
}

func TestTheUserDataLimitHoldsAfterGunzipAndInTotal(t *testing.T) {
	half := append([]byte("#!/bin/sh\n"), slices.Repeat([]byte("#"), 8<<20)...)
	for _, data := range []cloudinit.Data{
		{Bootstrap: slices.Concat(half, half)},
		{Bootstrap: slices.Repeat(gzipped(half[:1<<20]), 17)},
		{Bootstrap: half, Snippets: []cloudinit.Snippet{{Data: half}}},
	} {
		_, err := data.UserData()
		wantError(t, err, "user-data size limit of 16777216 bytes")
	}
}

func TestDataPrintsNoSecret(t *testing.T) {
	data := cloudinit.Data{Hostname: "worker-1", Additions: cloudinit.Additions{Packages: []string{"hunter2"}}}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v", data, &data, data)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("booting", "data", data)
	if strings.Contains(out.String(), "hunter2") || strings.Count(out.String(), "worker-1") != 4 {
		t.Error(out.String())
	}
}

func FuzzUserData(f *testing.F) {
	for _, s := range machine().Snippets {
		f.Add(fixture("bootstrap.yaml"), s.Data)
	}
	f.Add([]byte(jinjaConfig+"a: &x\n{% if y %}\n- {{ z }}\n{% endif %}\nb: *x\nc:\n"), []byte("a: [1]\nc: {d: 2}"))
	f.Fuzz(func(t *testing.T, payload, extra []byte) {
		data := cloudinit.Data{Bootstrap: payload, Hostname: "worker-1", Snippets: []cloudinit.Snippet{{Data: extra}}}
		_, _, _ = data.Nutanix()
		for _, data.Single = range []bool{false, true} {
			out, err := data.UserData()
			if err != nil {
				continue
			}
			if !bytes.Equal(out, must(data.UserData())) {
				t.Fatal("the output is not stable")
			}
			if _, err := (cloudinit.Data{Bootstrap: out}).UserData(); err != nil {
				t.Fatalf("the output does not read back: %v\n%s", err, out)
			}
		}
	})
}
