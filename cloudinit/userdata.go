package cloudinit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/internal/yamltree"
)

// A target is what a platform demands of user-data.
type target struct {
	single      bool
	noJinja     bool
	ownMetadata bool // the hostname travels in metadata
	check       func(*document) error
}

func (d Data) userData(t target) ([]byte, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	payload, err := decode(d.Bootstrap)
	if err != nil {
		return nil, fmt.Errorf("bootstrap: %w", err)
	}
	switch isIgnition := kindOf(payload) == ignitionKind; {
	case d.Format == CloudConfig && isIgnition:
		return nil, errors.New("the bootstrap format is cloud-config, but the payload is Ignition")
	case d.Format == Ignition && !isIgnition:
		return nil, errors.New("the bootstrap format is ignition, but the payload is not JSON with an ignition.version")
	case isIgnition:
		if err := d.onlyIgnition(t); err != nil {
			return nil, err
		}
		return []byte(payload), nil
	}

	docs, err := d.documents(payload, t)
	if err != nil || len(docs) == 0 {
		return nil, err
	}
	var out []byte
	switch only := docs[0]; {
	case len(docs) == 1 && (!t.single || only.kind == configKind):
		out = []byte(only.text)
	case t.single:
		out, err = single(docs)
	default:
		out, err = multipartOf(docs)
	}
	if len(out) > maxUserData {
		return nil, userDataTooLarge()
	}
	return out, err
}

// onlyIgnition refuses what an Ignition guest would never see.
func (d Data) onlyIgnition(t target) error {
	additions, _ := d.Additions.cloudConfig(false)
	var lost []string
	for field, set := range map[string]bool{
		"Additions": len(additions.Fields) > 0,
		"DHClient":  len(d.DHClient) > 0,
		"Hostname":  d.Hostname != "" && !t.ownMetadata,
		"Network":   d.hasNetwork(),
		"Snippets":  len(d.Snippets) > 0,
	} {
		if set {
			lost = append(lost, field)
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		return unsupported("the payload is Ignition, which cannot carry %s; set that in the bootstrap provider's Ignition config", strings.Join(lost, ", "))
	}
	return nil
}

// documents returns the parts that have any content, in the order in which their lists run.
func (d Data) documents(payload string, t target) ([]*document, error) {
	var before, rest []*document
	var faults []error
	add := func(doc *document, err error) {
		switch {
		case err != nil:
			faults = append(faults, err)
		case doc.kind == configKind && doc.tree == nil && doc.opaque == nil && !doc.payload:
		case doc.before:
			before = append(before, doc)
		default:
			rest = append(rest, doc)
		}
	}
	if len(d.Bootstrap) > 0 {
		add(d.payloadDocument(payload, t))
	}
	size := len(payload)
	for i, s := range d.Snippets {
		s.Name = cmp.Or(s.Name, fmt.Sprintf("Snippets[%d]", i))
		text, err := decode(s.Data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		if size += len(text); size > maxUserData {
			return nil, userDataTooLarge()
		}
		add(d.snippetDocument(s, text, t))
	}
	docs := append(before, rest...)

	ours, err := d.additionsDocument(docs, t)
	if faults = append(faults, leaves(err)...); len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	if len(ours.tree.Fields) > 0 {
		docs = append([]*document{ours}, docs...)
	}
	return docs, nil
}

func (d Data) payloadDocument(text string, t target) (*document, error) {
	doc := newDocument("bootstrap", text)
	doc.payload = true
	if doc.kind == unmarkedKind {
		return nil, doc.fault(1, errors.New(`the first line is not a header, such as "#cloud-config", so cloud-init would ignore everything`))
	}
	return doc, d.prepare(doc, t)
}

func (d Data) snippetDocument(s Snippet, text string, t target) (*document, error) {
	doc := newDocument(s.Name, text)
	doc.before = s.Before
	switch doc.kind {
	case unmarkedKind:
		header := strings.TrimSuffix(doc.text, doc.body())
		if header != "" {
			header = jinjaHeader
		}
		doc.text, doc.kind = header+configHeader+doc.body(), configKind
		doc.shift--
	case ignitionKind:
		return nil, unsupported("%s is Ignition, which cannot be composed with anything", s.Name)
	case mimeKind, otherKind:
		return nil, unsupported("%s is not a cloud-config, a script or a boothook, and could replace the bootstrap's commands; give its parts as snippets", s.Name)
	}
	if err := d.prepare(doc, t); err != nil || doc.tree == nil {
		return doc, err
	}
	// The branches of an if may each set the same key.
	if repeats := doc.tree.Repeats(); len(repeats) > 0 && !doc.shapedByJinja() {
		return nil, doc.fault(repeats[0].Line, fmt.Errorf("the key %q is repeated, and cloud-init would keep only the last", repeats[0].Text))
	}
	if spoilers := doc.spoilers(); len(spoilers) > 0 {
		return nil, doc.fault(spoilers[0].line, fmt.Errorf("%s; %s", spoilers[0].cause, spoilers[0].fix))
	}
	if line := doc.exitLine(); line > 0 && s.Before {
		return nil, doc.fault(line, errors.New("all of runcmd is one script, so this exit would skip the bootstrap's commands; remove it"))
	}
	for _, key := range mergeKeys {
		if rule := doc.tree.Get(key); rule != nil && (s.Before || !appends(rule)) {
			return nil, doc.fault(rule.Line, unsupported("%s could replace or reorder the bootstrap's lists; remove it, since lists are always joined", key))
		}
	}
	return doc, nil
}

func (d Data) prepare(doc *document, t target) error {
	if t.noJinja {
		if err := doc.resolve(d.vars()); err != nil {
			return err
		}
	}
	if err := doc.parse(); err != nil || t.check == nil {
		return err
	}
	return t.check(doc)
}

func (d Data) vars() map[string]string {
	vars := map[string]string{}
	set := func(value string, names ...string) {
		for _, name := range names {
			if value != "" {
				vars[name] = value
			}
		}
	}
	set(d.Hostname, "ds.meta_data.hostname", "ds.meta_data.local_hostname")
	set(d.shortHostname(), "local_hostname", "v1.local_hostname")
	set(d.uuid(), "instance_id", "v1.instance_id", "ds.meta_data.instance_id", "ds.meta_data.uuid")
	maps.Copy(vars, d.Vars)
	return vars
}

func (d Data) additionsDocument(others []*document, t target) (*document, error) {
	// Any list of users takes the place of the image's default user, unless it names that too.
	listsUsers := slices.ContainsFunc(others, func(doc *document) bool { return !doc.tree.Get("users").Null() })
	tree, err := d.Additions.cloudConfig(!listsUsers)
	if commands := dhclientCommands(d.DHClient); commands != nil {
		if tree.Get("bootcmd") == nil {
			tree.Set("bootcmd", yamltree.NewList())
		}
		boot := tree.Get("bootcmd")
		boot.Items = append(commands, boot.Items...)
	}
	if d.Hostname != "" && !t.ownMetadata {
		tree.Set("hostname", yamltree.String(d.shortHostname())).
			SetIf(d.Hostname != d.shortHostname(), "fqdn", yamltree.String(d.Hostname))
	}
	return &document{name: "additions", kind: configKind, tree: tree, text: string(yamltree.Document(configHeader, tree)), before: true}, err
}
