package cloudinit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/internal/jinja"
	"github.com/providerkit/providerkit/internal/yamltree"
)

// single returns one cloud-config that means what docs mean together. It edits the payload's text where it
// can, which keeps any jinja, and otherwise writes the whole anew, which keeps only jinja that fills in values.
func single(docs []*document) ([]byte, error) {
	s := singleWriter{tags: map[string]tag{}}
	for i, doc := range docs {
		if err := doc.asCloudConfig(i); err != nil {
			return nil, err
		}
		s.jinja = s.jinja || doc.jinja
		for _, p := range doc.pieces {
			if p.Kind == jinja.Text {
				continue
			}
			s.tags[p.Token()] = tag{p, doc}
			if !doc.payload && p.Kind != jinja.Expression {
				return nil, s.tags[p.Token()].refuse()
			}
		}
	}
	merged, err := merge(docs)
	if err != nil {
		return nil, err
	}

	if i := slices.IndexFunc(docs, func(d *document) bool { return d.payload && d.tree != nil && d.text != "" }); i >= 0 {
		if text, ok := s.splice(docs[i], merged); ok && means(text, merged) {
			return []byte(text), nil
		}
		for _, p := range docs[i].pieces {
			if p.Kind == jinja.Statement || p.Kind == jinja.Comment {
				return nil, tag{p, docs[i]}.refuse()
			}
		}
	}
	s.err = nil
	text := configHeader + s.fields(merged.Fields...)
	if s.jinja {
		text = jinjaHeader + text
	}
	if s.err != nil {
		return nil, s.err
	}
	return []byte(text), nil
}

// asCloudConfig makes a script into a file and the command that runs it, and refuses what has no such form.
func (d *document) asCloudConfig(position int) error {
	switch {
	case d.opaque != nil:
		return unsupported("a single document needs YAML that can be read before jinja is rendered: %v", d.opaque)
	case d.kind == configKind:
		return nil
	case d.kind != scriptKind || d.jinja:
		return unsupported("%s is neither a cloud-config nor a plain script, so it cannot go into a single document", d.name)
	}
	path := fmt.Sprintf("/var/lib/providerkit/scripts/%04d", position)
	tree, err := Additions{Files: []File{{Path: path, Content: []byte(d.text), Mode: 0o700}}, Commands: []Command{{path}}}.cloudConfig(false)
	d.kind, d.tree, d.text = configKind, tree, ""
	return err
}

// means reports whether text reads back as want, whatever the order of its keys.
func means(text string, want *yamltree.Node) bool {
	doc := newDocument("", text)
	if doc.parse() != nil || doc.tree == nil {
		return false
	}
	return maps.EqualFunc(byKey(doc.tree), byKey(want), yamltree.Equal)
}

type tag struct {
	jinja.Piece
	doc *document
}

func (t tag) refuse() error {
	return t.doc.fault(t.Line, unsupported("this jinja could change meaning in a single document; use multipart, or put it in the payload clear of the keys that are added to"))
}

// A singleWriter writes values with their jinja tags put back.
type singleWriter struct {
	jinja bool
	tags  map[string]tag // by token
	err   error
}

func (s *singleWriter) fields(fields ...yamltree.Field) string {
	w := yamltree.Writer{HideJinja: s.jinja}
	w.Fields(fields, 0)
	return s.unmask(&w, &yamltree.Node{Fields: fields})
}

func (s *singleWriter) items(items []*yamltree.Node, indent int) string {
	w := yamltree.Writer{HideJinja: s.jinja}
	w.Items(items, indent)
	return s.unmask(&w, yamltree.NewList(items...))
}

// unmask refuses a tag whose quoting has changed, or whose result depends on where it stands.
func (s *singleWriter) unmask(w *yamltree.Writer, written *yamltree.Node) string {
	if !s.jinja {
		return string(w.Bytes())
	}
	written.Walk("", func(_ string, n *yamltree.Node) {
		for _, token := range jinja.Tokens.FindAllString(n.Text, -1) {
			t, ok := s.tags[token]
			if ok && s.err == nil && (t.Kind != jinja.Expression || t.Trims() || w.StyleOf(n) != n.Style || strings.Contains(t.Source, "indent")) {
				s.err = t.refuse()
			}
		}
	})
	return jinja.Tokens.ReplaceAllStringFunc(string(w.Bytes()), func(token string) string {
		if t, ok := s.tags[token]; ok {
			return t.Source
		}
		return token
	})
}

// splice adds to the payload's text what merged has beyond it. The caller checks the result.
func (s *singleWriter) splice(payload *document, merged *yamltree.Node) (string, bool) {
	pieces := payload.pieces
	if !payload.jinja {
		pieces = []jinja.Piece{{Source: payload.text, Line: 1}}
	}
	lines, fields := jinja.Lines(pieces), payload.tree.Fields
	if payload.tree.Flow || payload.tree.Column != 1 || len(fields) == 0 {
		return "", false
	}
	had, wanted := byKey(payload.tree), byKey(merged)
	added := slices.DeleteFunc(slices.Clone(merged.Fields), func(f yamltree.Field) bool { return had[f.Key.Text] != nil })

	var out splicer
	out.Grow(len(payload.text) + 1024)
	if s.jinja && !payload.jinja {
		out.WriteString(jinjaHeader)
	}
	copied := 0
	for i, f := range fields {
		want := wanted[f.Key.Text]
		if want == had[f.Key.Text] {
			continue
		}
		start, end := f.Key.Line-1, len(lines)
		if i+1 < len(fields) {
			end = fields[i+1].Key.Line - 1
		}
		if start < copied || end <= start || end > len(lines) {
			return "", false
		}
		// The next key may be inside a block that opens between the two.
		for end < len(lines) && lines[end].Depth > 0 && strings.TrimSpace(lines[end-1].Masked) == "" {
			end--
		}
		if lines[start].Depth > 0 || end < len(lines) && lines[end].Depth > 0 {
			return "", false
		}
		out.copy(lines[copied:start])
		copied = end
		if !s.extend(&out, lines[start:end], f, want) {
			return "", false
		}
	}
	out.copy(lines[copied:])
	out.add(s.fields(added...))
	return out.String(), s.err == nil
}

// extend writes the top-level entry f, whose text is lines, with want as its value.
func (s *singleWriter) extend(out *splicer, lines []jinja.Line, f yamltree.Field, want *yamltree.Node) bool {
	if have := f.Value; len(have.Items) > 0 && !have.Flow && have.Line > f.Key.Line {
		at := slices.Index(want.Items, have.Items[0])
		if at < 0 {
			return false // a later repeat of the key has replaced this one
		}
		out.copy(lines[:1])
		out.add(s.items(want.Items[:at], have.Column-1))
		out.copy(lines[1:])
		out.add(s.items(want.Items[at+len(have.Items):], have.Column-1))
		return true
	}
	out.add(s.fields(yamltree.Field{Key: f.Key, Value: want}))
	return !slices.ContainsFunc(lines, func(l jinja.Line) bool { return strings.Contains(l.Source, "{%") })
}

type splicer struct{ strings.Builder }

func (s *splicer) copy(lines []jinja.Line) {
	for _, line := range lines {
		s.WriteString(line.Source)
	}
}

// add starts text on a line of its own. Jinja swallows the newline after a statement or a comment.
func (s *splicer) add(text string) {
	if text == "" {
		return
	}
	if !strings.HasSuffix(s.String(), "\n") {
		s.WriteString("\n")
	}
	if strings.HasSuffix(s.String(), "%}\n") || strings.HasSuffix(s.String(), "#}\n") {
		s.WriteString("\n")
	}
	s.WriteString(text)
}
