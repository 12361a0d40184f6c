package yamltree

import (
	"testing"
)

func FuzzWhatIsWrittenReadsBack(f *testing.F) {
	for _, seed := range []string{
		"0::",
		"a: [0644, '0644', yes, ~, !!str 1, '', a b, 'it''s', {}, [], [[1]], {b: {c: d}}]",
		"a: |+\n  x\n\nb: >\n  x\n  y\nc: |2\n    x\nd: one\n\n  two\ne:\n",
		"a: &a {b: 1}\nc: {<<: *a, d: 2}\n'e f': \"\\x7f\\u2028{{\"\nmime-version: MIME-Version:1",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tree, err := Parse(data)
		if err != nil || tree == nil || tree.Kind != Map || tree.Tag != "" {
			return
		}
		out := Document("", tree)
		if again, err := Parse(out); err != nil || !Equal(tree, again) {
			t.Fatalf("%q was written as %q: %v", data, out, err)
		}
	})
}

func TestEqualFollowsYAML11(t *testing.T) {
	for pair, want := range map[string]bool{
		"[a, 'a']": true, "[yes, True]": true, "[~, null]": true, "[/bin/sh, '/bin/sh']": true, "[1st, '1st']": true,
		"[yes, 'yes']": false, "[0644, '0644']": false, "[22:22, '22:22']": false, "[2024-01-02, '2024-01-02']": false, "[null, 'null']": false,
	} {
		if list, _ := Parse([]byte(pair)); Equal(list.Items[0], list.Items[1]) != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}
