package cloudinit

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/cloudinit/internal/jinja"
	"github.com/providerkit/providerkit/cloudinit/internal/yamltree"
)

// mergeKeys are where a cloud-config states its own rule for being merged.
var mergeKeys = []string{"merge_how", "merge_type"}

// appends reports whether a merge rule is the one that a snippet gets anyway.
func appends(rule *yamltree.Node) bool {
	words := map[string]bool{}
	rule.Walk("", func(_ string, n *yamltree.Node) {
		for _, word := range strings.FieldsFunc(n.Text, func(r rune) bool { return strings.ContainsRune("()+, ", r) }) {
			words[word] = true
		}
	})
	return words["append"] && (words["recurse_list"] || words["recurse_array"]) &&
		!words["replace"] && !words["prepend"] && !words["recurse_str"] && !words["allow_delete"]
}

// byKey indexes a map. Of a repeated key, the last counts.
func byKey(n *yamltree.Node) map[string]*yamltree.Node {
	values := make(map[string]*yamltree.Node, len(n.Fields))
	for _, f := range n.Fields {
		values[f.Key.Text] = f.Value
	}
	return values
}

// A source is one document's value for a key.
type source struct {
	doc   *document
	value *yamltree.Node
}

// merge joins the cloud-configs among docs: lists in order, and maps key by key. Anything else must agree.
// It modifies no tree, and a value that only one document has is shared with that document.
func merge(docs []*document) (*yamltree.Node, error) {
	var sources []source
	for _, doc := range docs {
		if doc.tree != nil {
			sources = append(sources, source{doc, doc.tree})
		}
	}
	var m merger
	tree := m.maps("", sources)
	m.files(sources)
	m.users(sources)
	return tree, errors.Join(m.conflicts...)
}

type merger struct{ conflicts []error }

func (m *merger) conflict(key string, first, second *document) {
	m.conflicts = append(m.conflicts, &ConflictError{Key: jinja.Tokens.ReplaceAllString(key, "{{…}}"), First: first.name, Second: second.name})
}

func (m *merger) maps(prefix string, sources []source) *yamltree.Node {
	merged := yamltree.NewMap()
	values := map[string][]source{}
	for _, s := range sources {
		for _, f := range s.value.Fields {
			key := f.Key.Text
			if prefix == "" && !s.doc.payload && slices.Contains(mergeKeys, key) {
				continue
			}
			switch have := values[key]; {
			case have == nil:
				merged.Fields = append(merged.Fields, f)
			case have[len(have)-1].doc == s.doc:
				values[key] = have[:len(have)-1] // of a repeated key, the last counts
			}
			values[key] = append(values[key], source{s.doc, f.Value})
		}
	}
	for i, f := range merged.Fields {
		merged.Fields[i].Value = m.values(prefix+f.Key.Text, values[f.Key.Text])
	}
	return merged
}

func (m *merger) values(key string, all []source) *yamltree.Node {
	sources := slices.DeleteFunc(slices.Clone(all), func(s source) bool { return s.value.Null() })
	if len(sources) == 0 {
		return all[0].value
	}
	first := sources[0]
	for _, s := range sources[1:] {
		if s.value.Kind != first.value.Kind || s.value.Kind == yamltree.Scalar && !yamltree.Equal(first.value, s.value) {
			m.conflict(key, first.doc, s.doc)
			return first.value
		}
	}
	switch {
	case len(sources) == 1:
		return first.value
	case first.value.Kind == yamltree.Map:
		return m.maps(key+".", sources)
	case first.value.Kind == yamltree.List:
		list := yamltree.NewList()
		for _, s := range sources {
			list.Items = append(list.Items, s.value.Items...)
		}
		return list
	}
	return sources[max(0, slices.IndexFunc(sources, func(s source) bool { return s.doc.payload }))].value
}

// files finds a file that one document writes and another then overwrites. Deferred files are written last.
func (m *merger) files(sources []source) {
	written := map[string]source{}
	for _, deferred := range []bool{false, true} {
		for _, s := range sources {
			for _, file := range items(s.value.Get("write_files")) {
				if file.Get("path") == nil || isTrue(file.Get("defer")) != deferred {
					continue
				}
				name := path.Clean(file.Get("path").Text)
				if earlier, ok := written[name]; ok && earlier.doc != s.doc && !isTrue(file.Get("append")) && !yamltree.Equal(earlier.value, file) {
					m.conflict("write_files["+name+"]", earlier.doc, s.doc)
				}
				written[name] = source{s.doc, file}
			}
		}
	}
}

// users finds a setting that two documents give one account. cloud-init keeps only the first, even of a list.
func (m *merger) users(sources []source) {
	set := map[string]source{}
	for _, s := range sources {
		for _, user := range items(s.value.Get("users")) {
			for _, f := range user.Fields {
				key := "users[" + userName(user) + "]." + strings.ReplaceAll(f.Key.Text, "-", "_")
				if earlier, ok := set[key]; !ok {
					set[key] = source{s.doc, f.Value}
				} else if earlier.doc != s.doc && !yamltree.Equal(earlier.value, f.Value) {
					m.conflict(key, earlier.doc, s.doc)
				}
			}
		}
	}
}
