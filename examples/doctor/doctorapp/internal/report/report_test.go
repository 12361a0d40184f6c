package report

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestFormatsAreStable(t *testing.T) {
	var r Report
	r.Show(Subject{Object: "Node a", Summary: "would be held", Facts: []Fact{{"address", "one"}, {"address", "two"}, {"because", "a\nPROBLEM \x1b[2Jforged"}}})
	r.Find(Finding{Object: "Node a", Reason: "Example", Warning: true, Cause: strings.Repeat("a long cause ", 8) + "ends", Fix: "mend it", Command: "kubectl get node a --output wide --show-labels --show-kind --no-headers"})
	for _, name := range []string{"b", "c", "d", "e"} {
		r.Skip("Node "+name, errors.New("no answer"))
	}
	for name, write := range map[string]func(io.Writer) error{
		"report.v1.json": r.WriteJSON,
		"report.txt":     func(w io.Writer) error { return r.writeStyled(w, style{width: 60}) },
	} {
		var got bytes.Buffer
		if err := write(&got); err != nil {
			t.Fatal(err)
		}
		want, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(want), got.String()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestProgressAppearsOnlyOnALongRun(t *testing.T) {
	for took, want := range map[time.Duration]bool{100 * time.Millisecond: false, 2 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			var out bytes.Buffer
			p := &Progress{done: make(chan struct{})}
			p.drawing.Go(func() { p.draw(&out, 80) })
			p.Say("Node 1 of 2")
			time.Sleep(took)
			p.Stop()
			if shown := strings.Contains(out.String(), "Node 1 of 2") && strings.HasSuffix(out.String(), "\r\x1b[K"); shown != want || (!want && out.Len() > 0) {
				t.Errorf("after %v: %q", took, &out)
			}
		})
	}
}
