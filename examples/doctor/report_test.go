package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestFormatsAreStable(t *testing.T) {
	var r report
	r.show(subject{Object: "Node a", Summary: "would be held", Facts: []fact{{"address", "one"}, {"address", "two"}, {"because", "a\nPROBLEM \x1b[2Jforged"}}})
	r.find(finding{Object: "Node a", Reason: "Example", Warning: true, Cause: strings.Repeat("a long cause ", 8) + "ends", Fix: "mend it", Command: "kubectl get node a --output wide --show-labels --show-kind --no-headers"})
	for _, name := range []string{"b", "c", "d", "e"} {
		r.skip("Node "+name, errors.New("no answer"))
	}
	for name, write := range map[string]func(io.Writer) error{
		"report.v1.json": r.writeJSON,
		"report.txt":     func(w io.Writer) error { return r.writeText(w, style{width: 60}) },
	} {
		var got bytes.Buffer
		must(t, write(&got))
		want, err := os.ReadFile(filepath.Join("testdata", name))
		must(t, err)
		if diff := cmp.Diff(string(want), got.String()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestCommandsSurviveAShell(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", `"$HOME"`, "$(echo x)", "`echo x`", "a;b", "*", "~", "=x", "#", `\`, "{a,b}", "x\ny"}
	if got := split(t, shell(words...)); !slices.Equal(got, words) {
		t.Errorf("got %q, want %q", got, words)
	}
}

func TestBadInputIsNamedAndQuotesNoSecret(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken")
	must(t, os.WriteFile(broken, []byte("users: [{user: {token: "+canary+"}}]\nkind: "+canary), 0o600))
	for args, want := range map[string]string{
		"":        "name what to check",
		"nodes":   "--cloud-config",
		"nodez":   "nodes",
		"vm":      "name one VM",
		"etcd":    "--distribution",
		"pools":   "not a kubeconfig",
		"rancher": "not a kubeconfig",

		"etcd --distribution=k3s":                        "--endpoints",
		"pools --request-timeout=-1s":                    "number of seconds",
		"pools -o yaml":                                  "text or json",
		"nodes --cloud-config=x --node-ip-cdir=x":        "unknown flag",
		"nodes --cloud-config=x --master=x":              "unknown flag",
		"platform --cloud-config=absent":                 "absent",
		"platform --cloud-config=x --cloud-provider=aws": "unknown provider",
	} {
		var out bytes.Buffer
		code := run(t.Context(), append(strings.Fields(args), "--kubeconfig="+broken), nil, &out, &out)
		if code != exitNotChecked || !strings.Contains(out.String(), want) || strings.Contains(out.String(), canary) {
			t.Errorf("doctor %s exited with %d; want 2 and %q:\n%s", args, code, want, &out)
		}
	}
}

func TestProgressAppearsOnlyOnALongRun(t *testing.T) {
	for took, want := range map[time.Duration]bool{100 * time.Millisecond: false, 2 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			p := &progress{done: make(chan struct{})}
			p.drawing.Go(func() { p.draw(&out, 80) })
			p.say("Node 1 of 2")
			time.Sleep(took)
			p.stop()
			if shown := strings.Contains(out.String(), "Node 1 of 2") && strings.HasSuffix(out.String(), "\r\x1b[K"); shown != want || (!want && out.Len() > 0) {
				t.Errorf("after %v: %q", took, &out)
			}
		})
	}
}

func TestASettingChangesWhenItsValueIsWritten(t *testing.T) {
	at := func(hour int) *metav1.Time { return &metav1.Time{Time: time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC)} }
	fields := func(text string) *metav1.FieldsV1 {
		f := &metav1.FieldsV1{}
		must(t, f.UnmarshalJSON([]byte(text)))
		return f
	}
	s := setting{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: *at(1), ManagedFields: []metav1.ManagedFieldsEntry{
		{Time: at(2), FieldsV1: fields(`{"f:value":{}}`)},
		{Time: at(3), FieldsV1: fields(`{"f:default":{}}`)},
	}}}
	if got := s.changed(); !got.Equal(at(2).Time) {
		t.Errorf("got %v, want %v", got, at(2))
	}
}
