package cloudinit

import (
	"slices"
	"strings"

	"github.com/providerkit/providerkit/cloudinit/internal/jinja"
	"github.com/providerkit/providerkit/cloudinit/internal/yamltree"
)

// seedDocument returns a part to go above all others, or nil if none is needed. cloud-init keeps the first
// value that it meets, null included, so this gives its shape to a key that one part leaves empty and another sets.
func seedDocument(docs []*document, merged *yamltree.Node) (*document, error) {
	seed, keys := yamltree.NewMap(), keyIndex{}
	for _, doc := range docs {
		if doc.opaque != nil {
			doc.sow(keys, seed, doc.unseenLists(merged), merged)
		} else if doc.tree != nil {
			doc.sow(keys, seed, doc.tree, merged)
		}
	}
	if len(seed.Fields) == 0 {
		return nil, nil
	}
	doc := &document{kind: configKind, text: string(yamltree.Document(configHeader, seed))}
	// A payload that ignores our rule would undo the seed, and a tag in it would never be rendered.
	if slices.ContainsFunc(docs, func(d *document) bool { return d.payload && d.hasMergeRule() }) || jinja.Tokens.MatchString(doc.text) {
		return nil, unsupported("a key in %q may be empty in one part and is set in another, and cloud-init would keep it empty; remove the empty key", seed.Fields[0].Key.Text)
	}
	return doc, nil
}

func (d *document) hasMergeRule() bool {
	return slices.ContainsFunc(mergeKeys, func(key string) bool {
		return d.tree.Get(key) != nil || d.opaque != nil && strings.Contains(d.text, key+":")
	})
}

// unseenLists stands for a template that cannot be read: each usual list that it shares may turn out null.
func (d *document) unseenLists(merged *yamltree.Node) *yamltree.Node {
	tree := yamltree.NewMap()
	for _, key := range []string{"bootcmd", "write_files", "ssh_authorized_keys", "packages", "runcmd"} {
		tree.SetIf(len(items(merged.Get(key))) > 0 && strings.Contains(d.text, key+":"), key, yamltree.Word("null"))
	}
	return tree
}

// sow adds to seed the keys that may be null in tree, which is part of d, and are set in merged.
func (d *document) sow(keys keyIndex, seed, tree, merged *yamltree.Node) {
	if len(tree.Fields) == 0 {
		return
	}
	values, shapes := keys.of(merged), keys.of(seed)
	for _, f := range tree.Fields {
		value, sown, empty := values[f.Key.Text], shapes[f.Key.Text], d.mayBeNull(f.Value)
		if !empty && f.Value.Kind != yamltree.Map || value.Null() || value == f.Value {
			continue
		}
		shape := sown
		if shape == nil {
			shape = &yamltree.Node{Kind: value.Kind}
		}
		if value.Kind == yamltree.Scalar {
			shape = value
		}
		if d.sow(keys, shape, f.Value, value); sown == nil && (empty || len(shape.Fields) > 0) {
			seed.Fields = append(seed.Fields, yamltree.Field{Key: f.Key, Value: shape})
			shapes[f.Key.Text] = shape
		}
	}
}

// A keyIndex saves indexing a map again for each document.
type keyIndex map[*yamltree.Node]map[string]*yamltree.Node

func (k keyIndex) of(n *yamltree.Node) map[string]*yamltree.Node {
	if k[n] == nil {
		k[n] = byKey(n)
	}
	return k[n]
}
