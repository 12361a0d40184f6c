package cloudinit_test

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

// A judge is a real cloud-init, old or new, behind testdata/judge.py.
type judge struct {
	age    string
	mu     sync.Mutex
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *json.Decoder
	stderr bytes.Buffer
}

var oldJudge, newJudge = &judge{age: "old"}, &judge{age: "new"}

func TestMain(m *testing.M) {
	code := m.Run()
	for _, j := range []*judge{oldJudge, newJudge} {
		if j.cmd != nil {
			_ = j.in.Close()
			if err := j.cmd.Wait(); err != nil {
				fmt.Fprintf(os.Stderr, "the %s cloud-init: %v\n%s", j.age, err, &j.stderr)
				code = 1
			}
		}
	}
	os.Exit(code)
}

type request struct {
	Action  string `json:"action"`
	Data    []byte `json:"data"`
	Guest   string `json:"guest,omitempty"`
	Strict  bool   `json:"strict,omitempty"` // also ask netplan's parser, or the cloud-config schema
	VMware  bool   `json:"vmware,omitempty"` // Data is guestinfo metadata
	Schemas string `json:"schemas,omitempty"`
}

type answer struct {
	Value    map[string]any
	Files    map[string]string
	Warnings []string
	Error    string
}

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func (j *judge) start(t *testing.T) *judge {
	t.Helper()
	python := testenv.Tool(t, "cloud-init/python/run/python3")
	library := filepath.Dir(testenv.Tool(t, "cloud-init/"+j.age+"/usr/lib/python3/dist-packages/cloudinit"))
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cmd != nil {
		return j
	}
	cmd := exec.Command(python, "-s", "testdata/judge.py")
	cmd.Env, cmd.Stderr = []string{"PYTHONPATH=" + library, "PYTHONUTF8=1", "TMPDIR=" + os.TempDir()}, &j.stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	j.cmd, j.in, j.out = cmd, in, json.NewDecoder(out)
	return j
}

// try returns the answer, even if that is an error.
func (j *judge) try(t fataler, r request) (a answer) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := errors.Join(json.NewEncoder(j.in).Encode(r), j.out.Decode(&a)); err != nil {
		t.Fatalf("the %s cloud-init: %v", j.age, err)
	}
	return a
}

func (j *judge) ask(t fataler, r request) answer {
	t.Helper()
	a := j.try(t, r)
	if a.Error != "" || r.Action == "merge" && len(a.Warnings) > 0 {
		t.Fatalf("the %s cloud-init objects: %s%q\n%s", j.age, a.Error, a.Warnings, r.Data)
	}
	return a
}

func eachCloudInit(t *testing.T, test func(*testing.T, *judge)) {
	for _, j := range []*judge{oldJudge, newJudge} {
		t.Run(j.age, func(t *testing.T) { test(t, j.start(t)) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) []byte { return must(os.ReadFile(filepath.Join("testdata", name))) }
