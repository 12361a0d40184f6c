package cloudinit

import (
	"errors"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/cloudinit/internal/yamltree"
)

// userName returns the account that a map in the list of users is about.
func userName(user *yamltree.Node) string {
	if name := user.Get("name"); name != nil {
		return name.Text
	}
	return "default"
}

// listedUsers returns the accounts that docs list under "users", in any of its forms.
func listedUsers(docs []*document) map[string]bool {
	listed := map[string]bool{}
	for _, doc := range docs {
		users := doc.tree.Get("users")
		if users == nil {
			continue
		}
		for _, f := range users.Fields {
			listed[f.Key.Text] = true
		}
		for _, user := range append([]*yamltree.Node{{Text: users.Text}}, users.Items...) {
			if user.Kind == yamltree.Map {
				listed[userName(user)] = true
			}
			for name := range strings.FieldsSeq(strings.ReplaceAll(user.Text, ",", " ")) {
				listed[name] = true
			}
		}
	}
	return listed
}

// ownedByNewUser reports whether owner, as "user:group", names an account that cloud-init has yet to create.
func ownedByNewUser(owner string, listed map[string]bool) bool {
	user, _, _ := strings.Cut(owner, ":")
	return listed[user] && user != "root" && user != ""
}

// checkOwners refuses a snippet's file at which cloud-init would stop before it has written the payload's.
func checkOwners(docs []*document) error {
	listed := listedUsers(docs)
	for _, doc := range docs {
		for _, file := range items(doc.tree.Get("write_files")) {
			if owner := file.Get("owner"); doc.before && owner != nil && ownedByNewUser(owner.Text, listed) && !isTrue(file.Get("defer")) {
				return doc.fault(owner.Line, errors.New(`this file's owner is created after files are written, so cloud-init would stop before the bootstrap's files; add "defer: true"`))
			}
		}
	}
	return nil
}

// keepDefaultUser adds the image's default user to ours if keys that were added would otherwise open no account.
func keepDefaultUser(ours *yamltree.Node, others []*document) {
	hasKeys := func(doc *document) bool { return !doc.payload && !doc.tree.Get("ssh_authorized_keys").Null() }
	all := append([]*document{{tree: ours}}, others...)
	if !slices.ContainsFunc(all, hasKeys) || !dropsDefaultUser(all) {
		return
	}
	if slices.ContainsFunc(others, func(doc *document) bool { return doc.listsUsers() && doc.tree.Get("users").Kind != yamltree.List }) {
		// The older forms of "users" cannot be added to, but any setting under "user" brings the default one back.
		ours.Set("user", yamltree.NewMap().Set("lock_passwd", yamltree.Bool(true)))
		return
	}
	prepend(ours, "users", yamltree.String("default"))
}

// dropsDefaultUser reports whether docs may leave no account for the keys under ssh_authorized_keys.
func dropsDefaultUser(docs []*document) bool {
	mayList := func(doc *document) bool {
		return doc.listsUsers() || doc.kind == mimeKind || doc.opaque != nil && strings.Contains(doc.text, "users:")
	}
	takesKeys := func(doc *document) bool {
		locked := doc.tree.Get("disable_root")
		return !doc.tree.Get("user").Null() || locked != nil && !isTrue(locked)
	}
	return slices.ContainsFunc(docs, mayList) && !listedUsers(docs)["default"] && !slices.ContainsFunc(docs, takesKeys)
}

// listsUsers reports whether d takes the place of the image's default user, unless it names that too.
func (d *document) listsUsers() bool { return !d.tree.Get("users").Null() }
