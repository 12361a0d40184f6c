// Package testenv finds what the project's tests need from outside Go.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Long skips a test under -short, which needs only Go and starts no real server.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs more than Go; run by `make test`")
	}
}

// Slow skips a test unless `make test-slow` runs it.
func Slow(t testing.TB) {
	t.Helper()
	Long(t)
	if os.Getenv("PROVIDERKIT_SLOW") == "" {
		t.Skip("run by `make test-slow`")
	}
}

// Missing skips the test for want of a tool, or fails it under CI=true.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing, and CI=true; `make test` fetches it", what)
	}
	// Without -v, go test hides a passing package's output, but not what goes to the terminal.
	if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		_, _ = fmt.Fprintf(tty, "skipped %s: needs %s, which `make test` fetches\n", t.Name(), what)
		_ = tty.Close()
	}
	t.Skipf("needs %s, which `make test` fetches", what)
}

// Tool returns the path of a file under .tools, such as "bin/etcd". See [Missing] for when there is none.
func Tool(t testing.TB, name string) string {
	t.Helper()
	Long(t)
	path := filepath.Join(Root(), ".tools", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, filepath.Base(name))
	}
	return path
}

// Corpus returns a path in the optional folder of outside files, and whether PROVIDERKIT_CORPUS names one.
func Corpus(name string) (string, bool) {
	dir := os.Getenv("PROVIDERKIT_CORPUS")
	return filepath.Join(dir, name), dir != ""
}

// Replies runs a test on the platform replies in testdata/replies, and again on the recorded ones
// if there is a corpus. A file that either lacks fails the test.
func Replies(t *testing.T, test func(t *testing.T, recorded bool, read func(name string) string)) {
	run := func(name, dir string, recorded bool) {
		t.Run(name, func(t *testing.T) {
			test(t, recorded, func(file string) string {
				t.Helper()
				data, err := os.ReadFile(filepath.Join(dir, file))
				if err != nil {
					t.Fatal(err)
				}
				return string(data)
			})
		})
	}
	run("own", filepath.Join("testdata", "replies"), false)
	if dir, ok := Corpus(""); ok {
		run("recorded", dir, true)
	}
}

// Build compiles the program in a folder of the checkout, and returns its path. Tests share the
// file, which Go leaves alone while it is up to date: linking takes seconds.
func Build(t testing.TB, dir string) string {
	t.Helper()
	Long(t)
	binary := filepath.Join(Root(), "bin", "test", filepath.Base(dir))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".")
	cmd.Dir = filepath.Join(Root(), dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", dir, err, out)
	}
	return binary
}
