package yamltree

import (
	"fmt"
	"strings"
	"unicode"
)

// A Writer writes trees in block style. The zero value is ready. Strings must be valid UTF-8.
type Writer struct {
	// HideJinja escapes what would open a jinja tag, for a document that is a template.
	HideJinja bool

	buf []byte
}

// Document returns header followed by the map n.
func Document(header string, n *Node) []byte {
	w := Writer{buf: []byte(header)}
	if len(n.Fields) == 0 {
		w.Raw("{}\n")
	}
	w.Fields(n.Fields, 0)
	return w.Bytes()
}

// Bytes returns all that was written.
func (w *Writer) Bytes() []byte { return w.buf }

// Raw writes s as it is.
func (w *Writer) Raw(s string) { w.buf = append(w.buf, s...) }

// Fields writes entries of a map.
func (w *Writer) Fields(fields []Field, indent int) {
	for _, f := range fields {
		w.pad(indent)
		w.field(f, indent)
	}
}

// Items writes items of a list.
func (w *Writer) Items(items []*Node, indent int) {
	for _, item := range items {
		w.pad(indent)
		w.item(item, indent)
	}
}

func (w *Writer) pad(indent int) {
	for range indent {
		w.buf = append(w.buf, ' ')
	}
}

func (w *Writer) field(f Field, indent int) {
	key := *f.Key
	if key.Null() {
		key.Text = "null"
	}
	if strings.HasSuffix(strings.ToLower(key.Text), "mime-version") {
		key.Style = DoubleQuoted // see risky
	}
	// PyYAML looks only so far ahead for a key's colon, and a character may take ten as an escape.
	long := len(key.Text) > 100
	if long {
		w.Raw("? ")
	}
	if key.Tag != "" {
		w.Raw(key.Tag + " ")
	}
	w.inline(&key)
	if long {
		w.Raw("\n")
		w.pad(indent)
	}
	w.Raw(":")
	w.value(f.Value, indent)
}

func (w *Writer) item(n *Node, indent int) {
	switch {
	case n.Tag == "" && len(n.Fields) > 0:
		w.Raw("- ")
		w.field(n.Fields[0], indent+2)
		w.Fields(n.Fields[1:], indent+2)
	case n.Tag == "" && len(n.Items) > 0:
		w.Raw("- ")
		w.item(n.Items[0], indent+2)
		w.Items(n.Items[1:], indent+2)
	default:
		w.Raw("-")
		w.value(n, indent)
	}
}

// value writes what follows a key's colon or an item's dash.
func (w *Writer) value(n *Node, indent int) {
	if n.Tag != "" {
		w.Raw(" " + n.Tag)
	}
	switch {
	case len(n.Fields) > 0:
		w.Raw("\n")
		w.Fields(n.Fields, indent+2)
	case len(n.Items) > 0:
		w.Raw("\n")
		w.Items(n.Items, indent+2)
	case n.Kind == Map:
		w.Raw(" {}\n")
	case n.Kind == List:
		w.Raw(" []\n")
	case n.Style == Plain && n.Text == "":
		w.Raw("\n")
	case w.StyleOf(n) == Block:
		w.block(n.Text, indent+2)
	default:
		w.Raw(" ")
		w.inline(n)
		w.Raw("\n")
	}
}

// StyleOf returns the style in which the scalar n would be written as a value: its own, where that is safe.
func (w *Writer) StyleOf(n *Node) Style {
	s := n.Text
	lines := strings.Contains(s, "\n")
	switch {
	case w.risky(s):
	case n.Style == Plain && !misplaced(s):
		return Plain
	case n.Style == SingleQuoted && !lines:
		return SingleQuoted
	case (n.Style == Block || lines && n.Line == 0) && s != "" && !strings.ContainsAny(s[:1], " \t\n") && !strings.HasSuffix(s, "\n\n"):
		return Block
	}
	return DoubleQuoted
}

// misplaced reports whether s, though read unquoted in one place, needs quotes in another. No number does.
func misplaced(s string) bool {
	return strings.Contains(s, "\n") || strings.HasSuffix(s, ":") || s == "-" || s == "?" || strings.HasPrefix(s, "---") || strings.HasPrefix(s, "...")
}

// risky reports whether s needs escapes.
func (w *Writer) risky(s string) bool {
	for i, r := range s {
		if r != '\n' && r != '\t' && w.escaped(s, i, r) {
			return true
		}
	}
	return false
}

func (w *Writer) escaped(s string, i int, r rune) bool {
	const mime = "mime-version"
	switch r {
	case '{':
		return w.HideJinja && i+1 < len(s) && strings.ContainsAny(s[i+1:i+2], "{%#")
	case ':':
		// cloud-init takes user-data for MIME if this word and a colon come anywhere near its start.
		return i >= len(mime) && strings.EqualFold(s[i-len(mime):i], mime)
	}
	return r < ' ' || r > '~' && (r > 0xffff || !unicode.IsPrint(r))
}

func (w *Writer) inline(n *Node) {
	switch w.StyleOf(n) {
	case Plain:
		w.Raw(n.Text)
	case SingleQuoted:
		w.Raw("'" + strings.ReplaceAll(n.Text, "'", "''") + "'")
	default:
		w.quote(n.Text)
	}
}

func (w *Writer) quote(s string) {
	w.Raw(`"`)
	for i, r := range s {
		switch {
		case r == '"' || r == '\\':
			w.buf = append(w.buf, '\\', byte(r))
		case r == '\n':
			w.Raw(`\n`)
		case !w.escaped(s, i, r):
			w.Raw(string(r))
		case r > 0xffff:
			w.buf = fmt.Appendf(w.buf, `\U%08x`, r)
		default:
			w.buf = fmt.Appendf(w.buf, `\u%04x`, r)
		}
	}
	w.Raw(`"`)
}

func (w *Writer) block(s string, indent int) {
	s, ended := strings.CutSuffix(s, "\n")
	if ended {
		w.Raw(" |\n")
	} else {
		w.Raw(" |-\n")
	}
	for line := range strings.SplitSeq(s, "\n") {
		if line != "" {
			w.pad(indent)
		}
		w.Raw(line)
		w.Raw("\n")
	}
}
