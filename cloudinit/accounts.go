package cloudinit

import (
	"errors"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/internal/yamltree"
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

// checkDefaultUser refuses docs under which keys for the image's default user would open no account.
func checkDefaultUser(docs []*document) error {
	at := slices.IndexFunc(docs, (*document).listsUsers)
	takesKeys := func(doc *document) bool {
		locked := doc.tree.Get("disable_root")
		return doc.opaque != nil || !doc.tree.Get("user").Null() || locked != nil && !isTrue(locked)
	}
	if at < 0 || listedUsers(docs)["default"] || slices.ContainsFunc(docs, takesKeys) {
		return nil
	}
	return docs[at].fault(docs[at].tree.Get("users").Line, unsupported(
		`this list of users leaves out the default user, so the added SSH keys would open no account; list a user named "default", or give the keys to one of the others`))
}

// listsUsers reports whether d takes the place of the image's default user, unless it names that too.
func (d *document) listsUsers() bool { return !d.tree.Get("users").Null() }
