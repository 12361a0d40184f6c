// Package confkeys finds the keys of a config file that nothing reads. The controllers that we replace
// ignore them, so they cannot be errors.
package confkeys

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"gopkg.in/gcfg.v1/scanner"
	"gopkg.in/gcfg.v1/token"
)

// A Schema holds the keys of a section. Anything may stand under a key whose Schema is nil.
// The key "*" stands for any name.
type Schema map[string]Schema

// Of returns the Schema of keys that are separated by spaces.
func Of(keys string) Schema {
	s := Schema{}
	for key := range strings.FieldsSeq(keys) {
		s[key] = nil
	}
	return s
}

// With adds a section to s, and returns s.
func (s Schema) With(key string, section Schema) Schema {
	s[key] = section
	return s
}

type key struct {
	name     string
	line     int
	hasValue bool
	under    []*key
}

// YAML describes each unknown key of a file that parses.
func (s Schema) YAML(data []byte) []string { return s.unknown(parseYAML(data), "", false) }

// JSON is like YAML, but letter case does not count, as in encoding/json.
func (s Schema) JSON(data []byte) []string { return s.unknown(parseYAML(data), "", true) }

// INI is like JSON. A subsection is a key of its section.
func (s Schema) INI(data []byte) []string { return s.unknown(parseINI(data), "", true) }

func parseYAML(data []byte) []*key {
	var doc yaml.Node
	if yaml.Unmarshal(data, &doc) != nil || len(doc.Content) == 0 {
		return nil
	}
	return yamlKeys(doc.Content[0])
}

func yamlKeys(n *yaml.Node) (keys []*key) {
	if n.Kind != yaml.MappingNode {
		for _, item := range n.Content {
			keys = append(keys, yamlKeys(item)...)
		}
		return keys
	}
	for pair := range slices.Chunk(n.Content, 2) {
		// A key may be there only to hold an anchor.
		if name, value := pair[0], pair[1]; name.Value != "<<" && value.Anchor == "" {
			keys = append(keys, &key{name.Value, name.Line, value.ShortTag() != "!!null", yamlKeys(value)})
		}
	}
	return keys
}

func parseINI(data []byte) []*key {
	file := token.NewFileSet().AddFile("", 1, len(data))
	var scan scanner.Scanner
	scan.Init(file, data, nil, 0)
	var top key
	section, last, inHeader := &top, &top, false
	for {
		pos, tok, text := scan.Scan()
		switch {
		case tok == token.EOF:
			return top.under
		case tok == token.LBRACK:
			section, inHeader = &top, true
		case tok == token.RBRACK:
			inHeader = false
		case tok == token.IDENT, tok == token.STRING && inHeader:
			last = &key{name: strings.Trim(text, `"`), line: file.Line(pos), hasValue: inHeader}
			if section.under = append(section.under, last); inHeader {
				section = last
			}
		case tok == token.STRING:
			last.hasValue = strings.Trim(text, "=") != "" // base64 ends so
		}
	}
}

var identifier = regexp.MustCompile(`^[A-Za-z][\w.-]{0,63}$`)

func (s Schema) unknown(keys []*key, path string, fold bool) (found []string) {
	known := slices.Sorted(maps.Keys(s))
	for _, k := range keys {
		i := slices.IndexFunc(known, func(name string) bool {
			return name == k.name || name == "*" || fold && strings.EqualFold(name, k.name)
		})
		switch meant := nearest(k.name, known); {
		case i >= 0 && s[known[i]] != nil:
			found = append(found, s[known[i]].unknown(k.under, path+k.name+".", fold)...)
		case i >= 0:
		case meant != "":
			found = append(found, fmt.Sprintf("line %d: %s is ignored; did you mean %s?", k.line, path+k.name, meant))
		case k.hasValue && identifier.MatchString(k.name):
			found = append(found, fmt.Sprintf("line %d: %s is not a known key there, and is ignored", k.line, path+k.name))
		default: // it may be part of a password
			found = append(found, fmt.Sprintf("line %d: text that is no known key is ignored", k.line))
		}
	}
	return found
}

// nearest returns the known key that name is a slip for, if any.
func nearest(name string, known []string) (best string) {
	plain := func(s string) string { return strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(s)) }
	least := 3
	for _, candidate := range known {
		if len(name) > 2*len(candidate) {
			continue
		}
		if d := distance(plain(name), plain(candidate)); d < least && 2*d <= len(candidate) {
			best, least = candidate, d
		}
	}
	return best
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
