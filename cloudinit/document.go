package cloudinit

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/providerkit/providerkit/cloudinit/internal/jinja"
	"github.com/providerkit/providerkit/cloudinit/internal/yamltree"
	"github.com/providerkit/providerkit/internal/limit"
)

// A document is one part of the user-data.
type document struct {
	name    string
	text    string // as it is delivered
	shift   int    // what to add to a line of text to get the line of the user's file
	kind    kind
	jinja   bool
	pieces  []jinja.Piece  // of a template
	lines   []jinja.Line   // of a template that is a cloud-config
	tree    *yamltree.Node // of a cloud-config, with a token for each jinja tag; nil if it is empty or opaque
	opaque  error          // why a template that may well be sound cannot be read before it is rendered
	before  bool
	payload bool
	yields  bool // it is a default
	implied bool // it is ours, and has only what the hostname and the network call for
}

func (d *document) fault(line int, err error) error {
	return &ParseError{Source: d.name, Line: max(1, line+d.shift), Err: err}
}

// newDocument tells what text is. It mends the slips in its first lines that make cloud-init ignore a file.
func newDocument(name, text string) *document {
	trimmed := strings.TrimLeft(text, " \t\n")
	d := &document{name: name, text: text, kind: kindOf(text)}
	if header := jinjaLine.FindString(trimmed); header != "" {
		body := trimmed[len(header):]
		d.jinja, d.kind = true, kindOf(jinja.SkipOpening(body))
		if !strings.HasPrefix(header, strings.TrimSpace(jinjaHeader)) {
			header = jinjaHeader
			trimmed = header + body
		}
		if d.kind == scriptKind || d.kind == boothookKind || d.kind == windowsScriptKind {
			trimmed = header + strings.TrimLeft(body, " \t\n")
		}
	}
	if d.jinja || d.kind != unmarkedKind && d.kind != ignitionKind {
		d.text, d.shift = trimmed, strings.Count(text, "\n")-strings.Count(trimmed, "\n")
	}
	return d
}

// body is the text after a jinja header.
func (d *document) body() string {
	if !d.jinja {
		return d.text
	}
	_, body, _ := strings.Cut(d.text, "\n")
	return body
}

// lateJinjaHeader returns the line of a jinja header among the opening comments, or 0.
func (d *document) lateJinjaHeader() int {
	n := 0
	for line := range strings.Lines(d.text) {
		if n++; jinjaLine.MatchString(line) {
			return n
		}
		if line = strings.TrimSpace(line); line != "" && line != "---" && line[0] != '#' {
			break
		}
	}
	return 0
}

// parse reads a template's tags and a cloud-config's YAML.
func (d *document) parse() error {
	if d.kind != mimeKind && !utf8.ValidString(d.text) {
		n := slices.IndexFunc(strings.Split(d.text, "\n"), func(line string) bool { return !utf8.ValidString(line) })
		return d.fault(n+1, errors.New("the text is not UTF-8; save the file as UTF-8"))
	}
	if d.jinja {
		if d.kind == mimeKind || d.kind == otherKind || d.kind == ignitionKind || d.kind == talosKind {
			return d.fault(1, unsupported("only a cloud-config, a script or a boothook can be a template; remove this line"))
		}
		if err := new(yamltree.Budget).Spend(d.text); err != nil {
			return d.fault(1, err)
		}
		var err *jinja.Error
		if d.pieces, err = jinja.Split(d.text); err != nil {
			return d.fault(err.Line, errors.New(err.Reason))
		}
	} else if line := d.lateJinjaHeader(); line > 0 {
		return d.fault(line, errors.New(`"## template: jinja" works only as the first line; move it there`))
	}
	if d.kind != configKind {
		return nil
	}
	tree, err := yamltree.Parse(d.mask())
	if err == nil && tree != nil && tree.Kind != yamltree.Map {
		err = &yamltree.Error{Line: tree.Line, Err: errors.New(`a cloud-config is made of "key: value" lines`)}
	}
	if err == nil {
		d.tree = tree
		d.renumber()
		return nil
	}
	fault := d.fault(d.unmasked(err.Line), err.Err)
	if errors.As(err.Err, new(*limit.Error)) || !d.shapedByJinja() {
		return fault
	}
	d.opaque = fault
	return nil
}

// mask returns the text with a token for each jinja tag.
func (d *document) mask() []byte {
	if !d.jinja {
		return []byte(d.text)
	}
	d.lines = jinja.Lines(d.pieces)
	masked := make([]byte, 0, len(d.text)+16*len(d.pieces))
	for _, line := range d.lines {
		masked = append(masked, line.Masked...)
	}
	return masked
}

// unmasked turns a line of the masked text, where a tag of several lines takes one, into that of the text.
func (d *document) unmasked(line int) int {
	known := min(line, len(d.lines))
	if known < 1 {
		return line
	}
	return d.lines[known-1].Number + line - known
}

func (d *document) renumber() {
	if d.tree == nil || d.unmasked(len(d.lines)) == len(d.lines) {
		return
	}
	d.tree.Walk("", func(_ string, n *yamltree.Node) {
		n.Line = d.unmasked(n.Line)
		for _, f := range n.Fields {
			f.Key.Line = d.unmasked(f.Key.Line)
		}
	})
}

// lineIndex returns where among lines the one with the given number is, or their count if it is past them.
func lineIndex(lines []jinja.Line, number int) int {
	i, _ := slices.BinarySearchFunc(lines, number, func(l jinja.Line, n int) int { return cmp.Compare(l.Number, n) })
	return i
}

// conditional reports whether n starts inside a jinja block, and so may be gone once that is rendered.
func (d *document) conditional(n *yamltree.Node) bool {
	i := lineIndex(d.lines, n.Line)
	return i < len(d.lines) && d.lines[i].Depth > 0
}

// mayBeNull reports whether n is null, or is a list or map of which jinja may leave nothing.
func (d *document) mayBeNull(n *yamltree.Node) bool {
	return n.Null() || len(n.Items)+len(n.Fields) > 0 && !n.Flow &&
		!slices.ContainsFunc(n.Items, func(item *yamltree.Node) bool { return !d.conditional(item) }) &&
		!slices.ContainsFunc(n.Fields, func(f yamltree.Field) bool { return !d.conditional(f.Key) })
}

// shapedByJinja reports whether rendering might do more to the YAML than fill in values.
func (d *document) shapedByJinja() bool {
	for i, p := range d.pieces {
		// The header is text, so a tag always has a piece before it.
		startsLine := i > 0 && strings.HasSuffix(strings.TrimRight(d.pieces[i-1].Source, " "), "\n")
		if p.Kind != jinja.Text && (p.Variable() == "" || p.Trims() || startsLine) {
			return true
		}
	}
	return false
}

// resolve makes a template into plain text.
func (d *document) resolve(vars map[string]string) error {
	if !d.jinja {
		return nil
	}
	pieces, err := jinja.Split(d.text)
	if err == nil {
		d.text, err = jinja.Resolve(pieces, vars)
	}
	if err != nil {
		return d.fault(err.Line, unsupported("the platform forbids jinja, and %s", err.Reason))
	}
	body := d.body()
	d.text, d.jinja = strings.TrimLeft(body, " \t\n"), false
	d.shift += 1 + strings.Count(body[:len(body)-len(d.text)], "\n")
	return nil
}
