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
	case !isIgnition && (d.Format == Ignition || d.Format == "" && ignitionStart.MatchString(payload)):
		return nil, notIgnition(payload)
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
		if line := mistakenForMIME(only.text); line > 0 && only.kind != mimeKind {
			return nil, only.fault(line, unsupported(`cloud-init takes text with this header near its start for MIME, and drops it for not being ASCII; move the line down, or keep to ASCII`))
		}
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
	additions, _ := d.Additions.cloudConfig()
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
	return docs, errors.Join(checkExits(docs, t.single), checkOwners(docs))
}

func (d Data) payloadDocument(text string, t target) (*document, error) {
	doc := newDocument("bootstrap", text)
	doc.payload = true
	if doc.kind == unmarkedKind {
		return nil, doc.fault(1, errors.New(`the first line is not a header, such as "#cloud-config", so cloud-init would ignore everything`))
	}
	return doc, d.prepare(doc, t)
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
	tree, err := d.Additions.cloudConfig(others...)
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
