// Package report holds what doctor saw and found, and writes it for people or programs.
package report

import (
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The exit codes.
const (
	ExitHealthy = iota
	ExitFindings
	ExitNotChecked
)

// reportVersion changes when a field of the JSON goes, or changes its meaning.
const reportVersion = 1

// A Report is what one run saw, what is wrong with it, and what it could not see.
type Report struct {
	Subjects   []Subject    `json:"subjects"`
	Findings   []Finding    `json:"findings"`
	NotChecked []NotChecked `json:"notChecked"`
}

// A Subject is something that was examined.
type Subject struct {
	Object  string `json:"object"`
	Summary string `json:"summary,omitempty"`
	Facts   []Fact `json:"facts,omitempty"`
}

// A Fact is one line about a subject.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Finding is something that is wrong, and how to mend it.
type Finding struct {
	Object  string `json:"object"`
	Reason  string `json:"reason"`
	Warning bool   `json:"warning,omitempty"` // it may be meant
	Cause   string `json:"cause"`
	Fix     string `json:"fix"`
	Command string `json:"command,omitempty"`
}

// NotChecked holds the checks that one cause kept from being made.
type NotChecked struct {
	Checks []string `json:"checks"`
	Cause  string   `json:"cause"`
	Fix    string   `json:"fix,omitempty"`
}

// Note adds a fact, unless its value is empty.
func (s *Subject) Note(name, value string) {
	if value != "" {
		s.Facts = append(s.Facts, Fact{name, value})
	}
}

// Show records something that was examined.
func (r *Report) Show(s Subject) { r.Subjects = append(r.Subjects, s) }

// Find records a finding.
func (r *Report) Find(f Finding) { r.Findings = append(r.Findings, f) }

// Skip records a check that could not be made. Checks that failed alike share an entry.
func (r *Report) Skip(check string, err error) {
	if i := slices.IndexFunc(r.NotChecked, func(n NotChecked) bool { return n.Cause == err.Error() }); i >= 0 {
		r.NotChecked[i].Checks = append(r.NotChecked[i].Checks, check)
		return
	}
	n := NotChecked{Checks: []string{check}, Cause: err.Error()}
	switch {
	case strings.Contains(n.Cause, "is forbidden"): // several packages pass on only the text
		n.Fix = "grant the permission; examples/doctor/rbac.yaml has the roles"
	case apierrors.IsUnauthorized(err):
		n.Fix = "the API server rejected the kubeconfig's credentials; log in again, or renew them"
	}
	r.NotChecked = append(r.NotChecked, n)
}

// ExitCode puts a gap before a finding, as diff and grep do: 1 promises that the list is complete.
func (r *Report) ExitCode() int {
	switch {
	case len(r.NotChecked) > 0:
		return ExitNotChecked
	case len(r.Findings) > 0:
		return ExitFindings
	}
	return ExitHealthy
}

// WriteJSON writes the report for programs.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Version int  `json:"version"`
		Healthy bool `json:"healthy"`
		Report
	}{reportVersion, r.ExitCode() == ExitHealthy, Report{
		// Empty lists, not nulls, so that jq can iterate.
		append([]Subject{}, r.Subjects...), append([]Finding{}, r.Findings...), append([]NotChecked{}, r.NotChecked...),
	}})
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// Shell joins words into a command that a POSIX shell splits into the same words.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// JSONString quotes text for a patch.
func JSONString(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
