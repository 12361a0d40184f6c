package doctorapp

import (
	"os/exec"
	"strings"
	"testing"
)

// canary is planted wherever a secret can be.
const canary = "s3cr3t-canary"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// split returns the words that a shell makes of a command.
func split(t testing.TB, command string) []string {
	t.Helper()
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+command).Output()
	must(t, err)
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}
