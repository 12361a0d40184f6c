package cloudinit

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/providerkit/providerkit/internal/jinja"
	"github.com/providerkit/providerkit/internal/limit"
	"github.com/providerkit/providerkit/internal/textfile"
	"github.com/providerkit/providerkit/internal/yamltree"
)

const (
	maxUserData  = 16 << 20
	configHeader = "#cloud-config\n"
	jinjaHeader  = "## template: jinja\n"
)

func userDataTooLarge() error {
	return &limit.Error{Name: "user-data size", Value: maxUserData, Unit: "bytes"}
}

// kind is what cloud-init takes a text for, by its first line.
type kind uint8

const (
	unmarkedKind kind = iota
	configKind
	scriptKind
	boothookKind
	mimeKind
	otherKind // includes, archives, patches and handlers, which only the guest can make sense of
	ignitionKind
)

// gunzip returns data, unzipped if it is gzip, within the limit for user-data.
func gunzip(data []byte) ([]byte, error) {
	if len(data) > maxUserData {
		return nil, userDataTooLarge()
	}
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	z, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(limit.Reader(z, "user-data size", maxUserData))
	}
	if err != nil {
		return nil, fmt.Errorf("reading gzip: %w", err)
	}
	return data, nil
}

// decode undoes gzip and what editors do to a text file.
func decode(data []byte) (string, error) {
	data, err := gunzip(data)
	if err != nil {
		return "", err
	}
	// These may hold binary data, or JSON whose bytes someone has hashed.
	if text := string(data); isMIME(text) || strings.HasPrefix(text, "{") {
		return text, nil
	}
	return string(textfile.Clean(data)), nil
}

var (
	jinjaLine = regexp.MustCompile(`(?i)^## ?template: ?jinja[ \t]*(\n|$)`)
	mimeStart = regexp.MustCompile(`(?i)^([\w-]+:.*\n([ \t].*\n)*)*?mime-version:`)
)

func isMIME(text string) bool { return mimeStart.MatchString(text[:min(len(text), 4096)]) }

func kindOf(text string) kind {
	text = strings.TrimLeft(text, " \t\r\n")
	start := strings.ToLower(text[:min(len(text), 32)])
	has := func(prefix string) bool { return strings.HasPrefix(start, prefix) }
	switch {
	case has("#cloud-config-archive"), has("#cloud-config-jsonp"), has("#include"), has("#part-handler"):
		return otherKind
	case has("#cloud-config"):
		return configKind
	case has("#!"):
		return scriptKind
	case has("#cloud-boothook"):
		return boothookKind
	case isMIME(text):
		return mimeKind
	case has("{"):
		var config struct{ Ignition struct{ Version string } }
		if json.Unmarshal([]byte(text), &config) == nil && config.Ignition.Version != "" {
			return ignitionKind
		}
	}
	return unmarkedKind
}

// A document is one part of the user-data.
type document struct {
	name    string
	text    string // as it is delivered
	shift   int    // what to add to a line of text to get the line of the user's file
	kind    kind
	jinja   bool
	pieces  []jinja.Piece  // of a template
	tree    *yamltree.Node // of a cloud-config, with a token for each jinja tag; nil if it is empty or opaque
	opaque  error          // why a template that may well be sound cannot be read before it is rendered
	before  bool
	payload bool
}

func (d *document) fault(line int, err error) error {
	return &ParseError{Source: d.name, Line: max(1, line+d.shift), Err: err}
}

// newDocument tells what text is. It mends the slips in its first lines that make cloud-init ignore a file.
func newDocument(name, text string) *document {
	trimmed := strings.TrimLeft(text, " \t\n")
	d := &document{name: name, text: text, kind: kindOf(text)}
	if header := jinjaLine.FindString(trimmed); header != "" {
		d.jinja, d.kind = true, kindOf(trimmed[len(header):])
		if !strings.HasPrefix(header, strings.TrimSpace(jinjaHeader)) {
			trimmed = jinjaHeader + trimmed[len(header):]
		}
	}
	if d.jinja || d.kind == configKind || d.kind == scriptKind {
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
	if d.jinja {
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
	masked := d.text
	if d.jinja {
		var b strings.Builder
		b.Grow(len(d.text))
		for _, line := range jinja.Lines(d.pieces) {
			b.WriteString(line.Masked)
		}
		masked = b.String()
	}
	tree, err := yamltree.Parse([]byte(masked))
	if err == nil && tree != nil && tree.Kind != yamltree.Map {
		err = &yamltree.Error{Line: tree.Line, Err: errors.New(`a cloud-config is made of "key: value" lines`)}
	}
	if err == nil {
		d.tree = tree
		return nil
	}
	fault := d.fault(err.Line, err.Err)
	if _, limited := errors.AsType[*limit.Error](err.Err); limited || !d.shapedByJinja() {
		return fault
	}
	d.opaque = fault
	return nil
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
