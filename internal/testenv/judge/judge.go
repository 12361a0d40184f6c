// Package judge asks real releases of cloud-init what they make of boot data, without booting a guest.
package judge

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/providerkit/providerkit/internal/testenv"
)

// A Judge is a real cloud-init, old or new, behind judge.py.
type Judge struct {
	Age    string
	mu     sync.Mutex
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer
}

// The judges are Debian 12's and 13's. TestMain must call [Main].
var (
	Old = &Judge{Age: "old"}
	New = &Judge{Age: "new"}
)

// Main runs the tests, stops the judges, and returns the exit code.
func Main(m *testing.M) int {
	code := m.Run()
	for _, j := range []*Judge{Old, New} {
		if j.cmd != nil {
			_ = j.in.Close()
			if err := j.cmd.Wait(); err != nil {
				fmt.Fprintf(os.Stderr, "the %s cloud-init: %v\n%s", j.Age, err, &j.stderr)
				code = 1
			}
		}
	}
	return code
}

// A Request is one question.
type Request struct {
	Action  string `json:"action"`
	Data    []byte `json:"data"`
	Guest   string `json:"guest,omitempty"`
	Strict  bool   `json:"strict,omitempty"` // also ask netplan's parser, or the cloud-config schema
	VMware  bool   `json:"vmware,omitempty"` // Data is guestinfo metadata
	Schemas string `json:"schemas,omitempty"`
}

// An Answer is what cloud-init made of it.
type Answer struct {
	Value    map[string]any
	Files    map[string]string
	Warnings []string
	Error    string
}

// Fataler is what testing.T and rapid.T share.
type Fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Start runs the judge if it is not running, or skips the test.
func (j *Judge) Start(t *testing.T) *Judge {
	t.Helper()
	python := testenv.Tool(t, "cloud-init/python/run/python3")
	library := filepath.Dir(testenv.Tool(t, "cloud-init/"+j.Age+"/usr/lib/python3/dist-packages/cloudinit"))
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cmd != nil {
		return j
	}
	cmd := exec.Command(python, "-s", filepath.Join(testenv.Root(), "internal/testenv/judge/judge.py"))
	cmd.Env, cmd.Stderr = []string{"PYTHONPATH=" + library, "PYTHONUTF8=1", "TMPDIR=" + os.TempDir()}, &j.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	j.cmd, j.in, j.out = cmd, in, json.NewDecoder(out)
	return j
}

// Try returns the answer, even if that is an error.
func (j *Judge) Try(t Fataler, r Request) (a Answer) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := errors.Join(json.NewEncoder(j.in).Encode(r), j.out.Decode(&a)); err != nil {
		t.Fatalf("the %s cloud-init: %v", j.Age, err)
	}
	return a
}

// Ask fails the test on an error, or on a warning about a merge.
func (j *Judge) Ask(t Fataler, r Request) Answer {
	t.Helper()
	a := j.Try(t, r)
	if a.Error != "" || r.Action == "merge" && len(a.Warnings) > 0 {
		t.Fatalf("the %s cloud-init objects: %s%q\n%s", j.Age, a.Error, a.Warnings, r.Data)
	}
	return a
}
