// Package testenv finds what the project's tests need from outside Go.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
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
