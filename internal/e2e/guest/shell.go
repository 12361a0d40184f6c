package guest

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// patience is for an emulated boot on a busy machine. Only a failing test waits it out.
const patience = 20 * time.Minute

// A Shell runs scripts as root, by way of agent.sh.
type Shell struct {
	t       *testing.T
	in, out *os.File
	answers *bufio.Reader
}

func newShell(t *testing.T, in, out *os.File) *Shell {
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	return &Shell{t: t, in: in, out: out, answers: bufio.NewReader(out)}
}

func (s *Shell) answer() (string, bool) {
	s.t.Helper()
	check(s.t, s.out.SetReadDeadline(time.Now().Add(patience)))
	line, err := s.answers.ReadString('\n')
	check(s.t, err)
	status, encoded, _ := strings.Cut(strings.TrimSpace(line), " ")
	out, err := base64.StdEncoding.DecodeString(encoded)
	check(s.t, err)
	return strings.TrimSpace(string(out)), status == "0"
}

// Try returns a script's output, and whether it succeeded.
func (s *Shell) Try(script string) (string, bool) {
	s.t.Helper()
	_, err := fmt.Fprintln(s.in, base64.StdEncoding.EncodeToString([]byte(script)))
	check(s.t, err)
	return s.answer()
}

// Run returns a script's output, and ends the test if any of its commands fails.
func (s *Shell) Run(script string) string {
	s.t.Helper()
	out, ok := s.Try("set -e\n" + script)
	if !ok {
		s.t.Fatalf("%s\nfailed: %s", script, out)
	}
	return out
}

// Expect fails the test unless a script's output matches each pattern, and none that starts with "!".
// In a pattern, ^ and $ match at each line.
func (s *Shell) Expect(script string, patterns ...string) {
	s.t.Helper()
	if out, unmet := s.unmet(script, patterns); unmet != nil {
		s.t.Errorf("%s\nwant %q in:\n%s", script, unmet, out)
	}
}

// Await is Expect for what takes a while. It ends the test if that never comes.
func (s *Shell) Await(script string, patterns ...string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience / 5); ; time.Sleep(500 * time.Millisecond) {
		out, unmet := s.unmet(script, patterns)
		if unmet == nil {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s\nstill waiting for %q in:\n%s", script, unmet, out)
		}
	}
}

func (s *Shell) unmet(script string, patterns []string) (out string, unmet []string) {
	s.t.Helper()
	out, _ = s.Try(script)
	for _, pattern := range patterns {
		expr, negated := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+expr).MatchString(out) == negated {
			unmet = append(unmet, pattern)
		}
	}
	return out, unmet
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
