package main

import (
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	exitHealthy = iota
	exitFindings
	exitNotChecked
)

// reportVersion changes when a field of the JSON goes, or changes its meaning.
const reportVersion = 1

// A report is what one run saw, what is wrong with it, and what it could not see.
type report struct {
	Subjects   []subject    `json:"subjects"`
	Findings   []finding    `json:"findings"`
	NotChecked []notChecked `json:"notChecked"`
}

// A subject is something that was examined.
type subject struct {
	Object  string `json:"object"`
	Summary string `json:"summary,omitempty"`
	Facts   []fact `json:"facts,omitempty"`
}

type fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type finding struct {
	Object  string `json:"object"`
	Reason  string `json:"reason"`
	Warning bool   `json:"warning,omitempty"` // it may be meant
	Cause   string `json:"cause"`
	Fix     string `json:"fix"`
	Command string `json:"command,omitempty"`
}

type notChecked struct {
	Checks []string `json:"checks"`
	Cause  string   `json:"cause"`
	Fix    string   `json:"fix,omitempty"`
}

func (s *subject) note(name, value string) {
	if value != "" {
		s.Facts = append(s.Facts, fact{name, value})
	}
}

func (r *report) show(s subject) { r.Subjects = append(r.Subjects, s) }

func (r *report) find(f finding) { r.Findings = append(r.Findings, f) }

// skip records a check that could not be made. Checks that failed alike share an entry.
func (r *report) skip(check string, err error) {
	if i := slices.IndexFunc(r.NotChecked, func(n notChecked) bool { return n.Cause == err.Error() }); i >= 0 {
		r.NotChecked[i].Checks = append(r.NotChecked[i].Checks, check)
		return
	}
	n := notChecked{Checks: []string{check}, Cause: err.Error()}
	switch {
	case strings.Contains(n.Cause, "is forbidden"): // several packages pass on only the text
		n.Fix = "grant the permission; examples/doctor/rbac.yaml has the roles"
	case apierrors.IsUnauthorized(err):
		n.Fix = "the API server rejected the kubeconfig's credentials; log in again, or renew them"
	}
	r.NotChecked = append(r.NotChecked, n)
}

// exitCode puts a gap before a finding, as diff and grep do: 1 promises that the list is complete.
func (r *report) exitCode() int {
	switch {
	case len(r.NotChecked) > 0:
		return exitNotChecked
	case len(r.Findings) > 0:
		return exitFindings
	}
	return exitHealthy
}

func (r *report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Version int  `json:"version"`
		Healthy bool `json:"healthy"`
		report
	}{reportVersion, r.exitCode() == exitHealthy, report{
		// Empty lists, not nulls, so that jq can iterate.
		append([]subject{}, r.Subjects...), append([]finding{}, r.Findings...), append([]notChecked{}, r.NotChecked...),
	}})
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// shell joins words into a command that a POSIX shell splits into the same words.
func shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// jsonString quotes text for a patch.
func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
