package yamltree

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// checkForPyYAML finds what Go's parser reads and PyYAML does not. cloud-init skips such a document whole.
func checkForPyYAML(data []byte, doc *yaml.Node) *Error {
	c := checker{anchors: map[string]bool{}}
	if c.visit(doc, false); c.err != nil || !bytes.ContainsRune(data, '\t') && !bytes.Contains(data, []byte(`\'`)) && !mayCrowdHeader(data) {
		return c.err
	}
	return checkCharacters(string(data), c.enclosed)
}

type checker struct {
	anchors  map[string]bool
	enclosed []*yaml.Node // the quoted and block scalars, in order
	err      *Error
}

func (c *checker) visit(y *yaml.Node, key bool) {
	switch {
	case c.err != nil:
		return
	case c.anchors[y.Anchor]:
		c.err = &Error{y.Line, errors.New("cloud-init cannot read an anchor that is defined twice; rename one")}
	case y.Kind != yaml.ScalarNode:
	case styleOf(y.Style) != Plain:
		c.enclosed = append(c.enclosed, y)
	case y.Style&yaml.TaggedStyle == 0 && unbuildable(y.Value, key):
		c.err = &Error{y.Line, errors.New("cloud-init cannot read an unquoted =, << or impossible date or number; put it in quotes")}
	}
	if y.Anchor != "" {
		c.anchors[y.Anchor] = true
	}
	for i, child := range y.Content {
		c.visit(child, y.Kind == yaml.MappingNode && i%2 == 0)
	}
}

var (
	noDigits  = regexp.MustCompile(`^[-+]?0[xb]_+$`)
	timestamp = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?)?$`)
)

// unbuildable reports whether YAML 1.1 gives the unquoted s a type that PyYAML then fails to make of it.
func unbuildable(s string, key bool) bool {
	if s == "" || !strings.ContainsAny(s[:1], "0123456789+-") {
		return !key && (s == "=" || s == "<<")
	}
	if m := timestamp.FindStringSubmatch(s); m != nil {
		date, err := time.Parse(time.DateOnly, m[1])
		return err != nil || date.Year() == 0
	}
	return noDigits.MatchString(s)
}

// crowdedHeader matches the header of a block scalar with no space before its comment.
var crowdedHeader = regexp.MustCompile(`^[|>][-+1-9]*#`)

// mayCrowdHeader is a quick test for whether crowdedHeader matches anywhere in data.
func mayCrowdHeader(data []byte) bool {
	for before := range bytes.SplitSeq(data, []byte("#")) {
		if before = bytes.TrimRight(before, "-+123456789"); bytes.HasSuffix(before, []byte("|")) || bytes.HasSuffix(before, []byte(">")) {
			return true
		}
	}
	return false
}

// checkCharacters finds the escape \', a crowded header, and a tab that is not in a comment or one of the enclosed scalars.
func checkCharacters(text string, enclosed []*yaml.Node) *Error {
	fault := func(at int, reason string) *Error {
		return &Error{1 + strings.Count(text[:at], "\n"), errors.New("cloud-init cannot read " + reason)}
	}
	const tab = "a tab outside quotes; use spaces, or put the value in quotes"
	from, c := 0, cursor{text: text, line: 1, column: 1}
	for _, y := range enclosed {
		start := max(from, c.seek(y.Line, y.Column))
		start += max(0, strings.IndexAny(text[start:], `'"|>`)) // past any anchor or tag
		if crowdedHeader.MatchString(text[start:]) {
			return fault(start, "a # straight after | or >; put a space before it")
		}
		start, end := extent(text, start, y)
		if at := strayTab(text[from:start]); at >= 0 {
			return fault(from+at, tab)
		}
		for i := start; y.Style&yaml.DoubleQuotedStyle != 0 && i+1 < end; i++ {
			if text[i] == '\\' {
				if i++; text[i] == '\'' {
					return fault(i, `the escape \' in double quotes; remove the backslash, or double it`)
				}
			}
		}
		from = end
	}
	if at := strayTab(text[from:]); at >= 0 {
		return fault(from+at, tab)
	}
	return nil
}

// strayTab returns the offset of the first tab that is not in a comment, or -1.
func strayTab(text string) int {
	comment := false
	for i := range len(text) {
		switch c := text[i]; {
		case c == '\n' || c == '\r':
			comment = false
		case c == '#' && (i == 0 || text[i-1] <= ' '):
			comment = true
		case c == '\t' && !comment:
			return i
		}
	}
	return -1
}

// extent returns where the content of the scalar y lies, given the offset of its quote or block indicator.
func extent(text string, at int, y *yaml.Node) (start, end int) {
	if styleOf(y.Style) == Block {
		header, _, _ := strings.Cut(text[at:], "\n")
		start = min(at+len(header)+1, len(text))
		return start, start + blockLength(text[start:], y.Value)
	}
	for end = at + 1; end < len(text); end++ {
		switch quote := text[at]; {
		case quote == '"' && text[end] == '\\', quote == '\'' && strings.HasPrefix(text[end:], "''"):
			end++
		case text[end] == quote:
			return at, end + 1
		}
	}
	return at, len(text)
}

// blockLength returns how much of text is the block scalar that was read as value.
func blockLength(text, value string) int {
	if strings.Trim(value, " \n") == "" {
		return 0
	}
	length, indent := 0, firstIndent(text)-firstIndent(value)
	for line := range strings.Lines(text) {
		if rest := strings.TrimLeft(line, " "); len(line)-len(rest) < indent && strings.Trim(rest, "\r\n") != "" {
			break
		}
		length += len(line)
	}
	return length
}

// firstIndent returns the indent of the first line that is not blank.
func firstIndent(text string) int {
	blank := text[:len(text)-len(strings.TrimLeft(text, " \r\n"))]
	return len(blank) - len(strings.TrimRight(blank, " "))
}

// A cursor turns the parser's lines and columns, taken in order, into offsets.
type cursor struct {
	text             string
	at, line, column int
}

func (c *cursor) seek(line, column int) int {
	for c.at < len(c.text) && (c.line < line || c.line == line && c.column < column) {
		r, size := utf8.DecodeRuneInString(c.text[c.at:])
		c.at, c.column = c.at+size, c.column+1
		if r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' || r == '\r' && !strings.HasPrefix(c.text[c.at:], "\n") {
			c.line, c.column = c.line+1, 1
		}
	}
	return c.at
}
