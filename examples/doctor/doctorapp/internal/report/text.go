package report

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// A style is what the output can take. The zero value is plain text that is not wrapped.
type style struct {
	width int
	color bool
}

const (
	bold   = "1"
	dim    = "2"
	red    = "1;31"
	green  = "1;32"
	yellow = "1;33"
	cyan   = "36"
)

// terminalWidth is 0 for anything but a terminal.
func terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

func styleFor(w io.Writer, environ []string) style {
	width := terminalWidth(w)
	plain := slices.ContainsFunc(environ, func(v string) bool {
		return v == "TERM=dumb" || (strings.HasPrefix(v, "NO_COLOR=") && v != "NO_COLOR=")
	})
	return style{width: width, color: width > 0 && !plain}
}

func (s style) paint(code, text string) string {
	if text = Printable(text); !s.color {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Printable keeps a name or message from the cluster from moving the cursor, or forging a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// rows writes facts in two columns, and gives a name that repeats only once.
// The rest of a long value is indented by hang.
func (s style) rows(w io.Writer, facts []Fact, nameWidth, hang int) {
	indent := nameWidth + 4
	for i, f := range facts {
		name := f.Name
		if i > 0 && facts[i-1].Name == name {
			name = ""
		}
		if f.Value == "" {
			continue
		}
		lines := wrap(Printable(f.Value), s.width-indent)
		fmt.Fprintf(w, "  %s  %s\n", s.paint(dim, fmt.Sprintf("%-*s", nameWidth, name)), strings.Join(lines, "\n"+strings.Repeat(" ", indent+hang)))
	}
}

// wrap breaks text between words. The lines after the first leave room for a hanging indent.
func wrap(text string, width int) []string {
	const narrowest = 30
	if width < narrowest {
		return []string{text}
	}
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word) < width-2 {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// WriteText writes the report for people, wrapped and in colour if out is a terminal.
func (r *Report) WriteText(out io.Writer, environ []string) error {
	return r.writeStyled(out, styleFor(out, environ))
}

func (r *Report) writeStyled(out io.Writer, s style) error {
	w := bufio.NewWriter(out)
	nameWidth := 0
	for _, sub := range r.Subjects {
		for _, f := range sub.Facts {
			nameWidth = max(nameWidth, len(f.Name))
		}
	}
	for _, sub := range r.Subjects {
		fmt.Fprintln(w, strings.TrimSpace(s.paint(bold, sub.Object)+"  "+Printable(sub.Summary)))
		s.rows(w, sub.Facts, nameWidth, 2)
		fmt.Fprintln(w)
	}

	for _, f := range r.Findings {
		level := s.paint(red, "PROBLEM")
		if f.Warning {
			level = s.paint(yellow, "WARNING")
		}
		fmt.Fprintf(w, "%s %s  %s\n", level, s.paint(bold, f.Object), s.paint(dim, f.Reason))
		s.rows(w, []Fact{{"cause", f.Cause}, {"fix", f.Fix}}, len("cause"), 0)
		if f.Command != "" {
			// Never wrapped, so that it can be pasted.
			fmt.Fprintf(w, "  %s    %s\n", s.paint(dim, "run"), s.paint(cyan, f.Command))
		}
		fmt.Fprintln(w)
	}

	gaps := 0
	for _, n := range r.NotChecked {
		gaps += len(n.Checks)
		fmt.Fprintf(w, "%s %s\n", s.paint(yellow, "NOT CHECKED"), s.paint(bold, some(n.Checks)))
		s.rows(w, []Fact{{"cause", n.Cause}, {"fix", n.Fix}}, len("cause"), 0)
		fmt.Fprintln(w)
	}

	switch found := Count(len(r.Findings), "finding"); {
	case gaps > 0:
		fmt.Fprintln(w, s.paint(yellow, fmt.Sprintf("Incomplete: %s could not be made; %s in the rest.", Count(gaps, "check"), found)))
	case len(r.Findings) > 0:
		fmt.Fprintln(w, s.paint(red, found+"."))
	default:
		fmt.Fprintln(w, s.paint(green, "Healthy: no findings."))
	}
	return w.Flush()
}

// Count puts a number before a noun, which takes a plural in s.
func Count(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// some names the first few.
func some(names []string) string {
	const few = 3
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
