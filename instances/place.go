package instances

import "encoding/json"

// LastSeenAnnotation is the Node annotation that holds a [Place]. The key carries the format's version.
//
// An Inventory reads it, so that after a restart it still knows where to look and what a witness must
// see. Package ccm writes it. Without ccm, set it to [Match.LastSeen] whenever the two differ.
const LastSeenAnnotation = "providerkit/last-seen.v1"

// A Place is where a Node's VM was last seen: its driver's name, and those fields of its [Instance].
type Place struct {
	Driver string `json:"driver"`
	Scope  string `json:"scope,omitempty"`
	Folder string `json:"folder,omitempty"`
	Ref    string `json:"ref"`
	Name   string `json:"name,omitempty"`
	API    string `json:"api,omitempty"`

	// Key is that of the Node's providerID. It is set only for [Witness.Sees], and is not stored.
	Key string `json:"-"`
}

func (m Match) place() Place {
	in := m.Instance
	return Place{Driver: m.Driver, Scope: in.Scope, Folder: in.Folder, Ref: in.Ref, Name: in.Name, API: in.API}
}

// LastSeen returns the value for [LastSeenAnnotation].
// It is "" if the VM's identity cannot be read, and the Node should then keep the value that it has.
func (m Match) LastSeen() string {
	if m.Instance.ProviderID.IsZero() {
		return ""
	}
	text, _ := json.Marshal(m.place()) // of strings, which cannot fail
	return string(text)
}

// annotatedPlace is zero if the annotation is missing or damaged.
func annotatedPlace(n Node) Place {
	var p Place
	text := n.Annotations[LastSeenAnnotation]
	if text == "" || n.ProviderID == "" || json.Unmarshal([]byte(text), &p) != nil || p.Driver == "" {
		return Place{}
	}
	return p
}
