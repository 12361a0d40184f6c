package providerid

import (
	"strings"
)

// harmless lists the differences that leave two IDs naming one machine, each with a rewrite that removes it.
var harmless = []struct {
	name   string
	remove func(string) string
}{
	{"spaces", func(s string) string { return strings.Join(strings.Fields(s), "") }},
	{"letter case", strings.ToLower},
	{"slashes", func(s string) string {
		return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == '/' }), "/")
	}},
}

// NearMiss reports whether a and b differ although they seem to name one machine, and says how:
// in spaces, letter case, slashes, UUID byte order or a missing scheme.
// Cluster API never pairs such a Machine and Node.
func NearMiss(a, b ID) (explanation string, ok bool) {
	if a == b || a.IsZero() || b.IsZero() {
		return "", false
	}
	var causes []string
	x, y := a.String(), b.String()
	if (a.Scheme() == "") != (b.Scheme() == "") {
		x, y = a.Path(), b.Path()
		causes = append(causes, "one having no scheme")
	}
	const all = -1
	if want := simplify(x, all); want != simplify(y, all) {
		if y = swapLastUUID(y); want != simplify(y, all) {
			return "", false
		}
		causes = append(causes, "UUID byte order")
	}
	for i, h := range harmless {
		if simplify(x, i) != simplify(y, i) {
			causes = append(causes, h.name)
		}
	}
	if len(causes) == 0 {
		// Only a slash beside a space gets here: either rewrite hides it from the other.
		causes = []string{"spaces and slashes"}
	}
	return "they differ only in " + strings.Join(causes, " and "), true
}

// simplify removes every harmless difference but the one at index keep.
func simplify(s string, keep int) string {
	for i, h := range harmless {
		if i != keep {
			s = h.remove(s)
		}
	}
	return s
}

// swapLastUUID changes the byte order of a UUID that ends s, and keeps its case.
func swapLastUUID(s string) string {
	i := strings.LastIndex(s, "/") + 1
	u, err := ParseUUID(s[i:])
	if err != nil {
		return s
	}
	if s[i:] != strings.ToLower(s[i:]) {
		return s[:i] + strings.ToUpper(u.Swapped().String())
	}
	return s[:i] + u.Swapped().String()
}
