package cloudinit_test

import (
	"encoding/base64"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/netconfig"

	"github.com/providerkit/providerkit/internal/testenv/judge"
)

// awkward strings mean something to YAML 1.1, jinja, MIME or a shell.
var awkward = []string{
	"52:54:00:12:34:56", "0644", "1.10", "1e3", "0x_", "2024-13-45", "yes", "off", "null", "~", "=", "<<", "a",
	": ", " #", "- ", "? ", "|", ">", "*a", "&a", "!x", "%", "[", "]", "{", "}", ",", "---", "...", "'", `"`, `\`, "`false`",
	" ", "  ", "\t", "\n", "\n\n", "\r", "\r\n", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "\uffff", "é", "😀",
	"{{", "}}", "{%", "{#", "{% endraw %}", "${#a}", "$(false)", "$HOME", ";", "*", "--part-", "MIME-Version: 1.0", "From ",
}

var anyText = rapid.Map(rapid.SliceOfN(rapid.OneOf(rapid.SampledFrom(awkward), rapid.SampledFrom(awkward), rapid.String()), 1, 5),
	func(parts []string) string { return strings.ReplaceAll(strings.Join(parts, ""), "\x00", "") })

var anyLine = rapid.Map(anyText, strings.NewReplacer("\n", "", "\r", "").Replace).Filter(func(s string) bool { return s != "" })

const samples = 120

func TestAnyTextComesBackThroughPyYAMLAndTheShell(t *testing.T) {
	eachMode(t, func(t *testing.T, j *judge.Judge, single bool) {
		for seed := range samples {
			n := seed * 100
			text := func() string { n++; return anyText.Example(n) }
			line := func() string { n++; return anyLine.Example(n) }
			user := cloudinit.User{Name: line(), Groups: []string{line()}, Shell: line(), Sudo: line(), SSHKeys: []string{line()}, PasswordHash: line()}
			file := cloudinit.File{Path: "/" + text(), Content: []byte(text() + "\x00"[:seed%2] + "\xff"[:seed%5/4]), Owner: line(), Defer: true}
			words := []string{text(), text(), "", text()}
			a := cloudinit.Additions{
				Users: []cloudinit.User{user}, SSHKeys: []string{line()}, Packages: []string{line()}, Files: []cloudinit.File{file},
				Commands:     []cloudinit.Command{cloudinit.Shell("exit 1"), append(cloudinit.Command{"printf", `%s\000`}, words...)},
				BootCommands: []cloudinit.Command{cloudinit.Shell(`printf '%s\000' "$@"`, words...)},
			}
			data := cloudinit.Data{Additions: a, Single: single}
			if seed%3 > 0 {
				data.Bootstrap = []byte([]string{"#cloud-config\n", jinjaConfig}[seed%3-1] + "runcmd:\n- 'true'\n")
			}
			got := j.Ask(t, judge.Request{Action: "merge", Data: must(data.UserData())})

			for _, key := range []string{"bootcmd", "runcmd"} {
				if out := string(must(exec.Command("sh", "-c", got.Files[key]).Output())); out != strings.Join(words, "\x00")+"\x00" {
					t.Fatalf("seed %d: %s printed %q for %q", seed, key, out, words)
				}
				delete(got.Value, key)
			}
			wantFile := map[string]any{"path": file.Path, "owner": file.Owner, "permissions": "0644", "defer": true, "content": string(file.Content)}
			if !utf8.Valid(file.Content) {
				wantFile["encoding"], wantFile["content"] = "b64", base64.StdEncoding.EncodeToString(file.Content)
			}
			if diff := cmp.Diff(map[string]any{
				"ssh_authorized_keys": []any{a.SSHKeys[0]}, "packages": []any{a.Packages[0]}, "write_files": []any{wantFile},
				"users": []any{"default", map[string]any{
					"name": user.Name, "groups": []any{user.Groups[0]}, "shell": user.Shell, "sudo": user.Sudo,
					"ssh_authorized_keys": []any{user.SSHKeys[0]}, "passwd": user.PasswordHash, "lock_passwd": false,
				}},
			}, got.Value); diff != "" {
				t.Fatalf("seed %d: %s", seed, diff)
			}
		}
	})
}

func TestAnyNameIsRefusedOrComesBackThroughPyYAML(t *testing.T) {
	j := judge.New.Start(t)
	names := append([]string{"1_000", "0b1", "007", "2024-01-02", "N", "True", "1.0", "12"}, awkward...)
	for seed := range samples {
		names = append(names, anyText.Example(seed))
	}
	accepted := 0
	for _, name := range names {
		if files, err := (cloudinit.Data{InstanceID: name}).NoCloud(); err == nil {
			if got := j.Ask(t, judge.Request{Action: "load", Data: files["meta-data"]}).Value["instance-id"]; got != name {
				t.Errorf("the instance ID %q came back as %#v", name, got)
			}
		}
		if out, err := (cloudinit.Data{Hostname: name}).UserData(); err == nil && out != nil {
			if got := j.Ask(t, judge.Request{Action: "load", Data: out}).Value; got["hostname"] != name && got["fqdn"] != name {
				t.Errorf("the hostname %q came back as %#v", name, got)
			}
		}
		config := netconfig.Static(prefix("192.0.2.10/24"), addr("192.0.2.1"))
		config.Interfaces[0].Name, config.Interfaces[0].DNS.Search = name, []string{name}
		for _, version := range versions {
			out, err := cloudinit.RenderNetwork(config, version)
			if err != nil {
				continue
			}
			accepted++
			nic := object(object(j.Ask(t, judge.Request{Action: "render", Guest: "netplan", Data: out}).Value["ethernets"])[name])
			if got := object(nic["nameservers"])["search"]; !cmp.Equal(got, []any{name}) {
				t.Errorf("v%d: %q came back as %#v", version, name, got)
			}
		}
	}
	if accepted < 30 {
		t.Errorf("only %d configs were accepted", accepted)
	}
}
