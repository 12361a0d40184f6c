package cloudinit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// cloudbase-init renders jinja only in a lone document, and does not merge the parts of a message.
// So a Windows guest always gets a single document.

var windowsPath = regexp.MustCompile(`^[A-Za-z]:[\\/]`)

// isWindows reports whether the guest is said to be, or anything in its user-data is for Windows alone.
func (d Data) isWindows(docs []*document) bool {
	return d.Windows || slices.ContainsFunc(d.Additions.Files, func(f File) bool { return windowsPath.MatchString(f.Path) }) ||
		slices.ContainsFunc(docs, (*document).forWindows)
}

func (d *document) forWindows() bool {
	for _, file := range items(d.tree.Get("write_files")) {
		if path := file.Get("path"); path != nil && windowsPath.MatchString(path.Text) {
			return true
		}
	}
	return d.kind == windowsScriptKind
}

// checkWindows refuses what cloudbase-init would pass over.
func (d Data) checkWindows(t target) error {
	a := d.Additions
	lost := namesOf(map[string]bool{
		"DHClient":                             len(d.DHClient) > 0,
		"Additions.SSHKeys":                    len(a.SSHKeys) > 0 && !t.keysInMetadata,
		"Additions.Packages":                   len(a.Packages) > 0,
		"Additions.BootCommands":               len(a.BootCommands) > 0,
		"Additions.GuestAgent":                 a.GuestAgent != "",
		"a user's Shell, Sudo or PasswordHash": slices.ContainsFunc(a.Users, func(u User) bool { return u.Shell+u.Sudo+u.PasswordHash != "" }),
		"a file's Owner":                       slices.ContainsFunc(a.Files, func(f File) bool { return f.Owner != "" }),
	})
	if lost != "" {
		return unsupported("the guest is Windows, where cloudbase-init has no use for %s; use Additions.Users or a command", lost)
	}
	return nil
}

var plainWindowsWord = regexp.MustCompile(`^[\w.:\\/-]+$`)

// batchLine writes a command for cmd.exe, since cloudbase-init joins the words of a list without quoting them.
func batchLine(c Command) (string, error) {
	words := make([]string, len(c))
	for i, word := range c {
		switch {
		case strings.ContainsAny(word, "\"\r\n"):
			return "", errors.New("has a double quote or a line break, which cmd.exe cannot pass on; put it in a script")
		case plainWindowsWord.MatchString(word):
			words[i] = word
		default:
			// Backslashes before the closing quote would escape it.
			ending := word[len(strings.TrimRight(word, `\`)):]
			words[i] = `"` + strings.ReplaceAll(word, "%", "%%") + ending + `"`
		}
	}
	return strings.Join(words, " "), nil
}

// windowsScript returns where to put a script, in a folder that other users cannot list, and what runs it.
func windowsScript(text string, position int) (path string, run Command, ok bool) {
	path = fmt.Sprintf(`C:\Windows\Temp\providerkit-%04d`, position)
	shell := "powershell.exe"
	switch {
	case strings.HasPrefix(text, "rem"):
		return path + ".cmd", Command{"cmd.exe", "/c", path + ".cmd"}, true
	case strings.HasPrefix(text, "#ps1_x86"):
		shell = `C:\Windows\SysWOW64\WindowsPowerShell\v1.0\powershell.exe`
	}
	return path + ".ps1", Command{shell, "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File", path + ".ps1"}, strings.HasPrefix(text, "#ps1")
}
