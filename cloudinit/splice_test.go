package cloudinit

import (
	"testing"

	"github.com/providerkit/providerkit/internal/yamltree"
)

func FuzzWhatPassesInOutlinePassesWhole(f *testing.F) {
	for _, payload := range []string{
		"a:\n- 1\n- |\n  2\n- {b: 3}\n- 4\nb: {c: 1}\n",
		"a: &a\n- 1\nb: {c: &c 1}\nd:\n- 1\n- [*a, *c]\n- 3\n",
		"a:\n  -\n    1\n  - 'x\n    y'\n  -\n  - - 4\n    - 5\n",
		"a:\n- 1\n{% if x %}\n- {{\ny }}\n{% endif %}\n- 3 2>&1 && b &\n",
		"<<:\n  a:\n  - 1\n  - 2\n  - 3\n",
	} {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		data := Data{Bootstrap: []byte(jinjaHeader + configHeader + payload), Snippets: []Snippet{
			{Data: []byte("a:\n- |\n  first\n"), Before: true}, {Data: []byte("{a: [last], b: {z: 1}, d: [last]}")},
		}}
		docs, err := data.documents(string(data.Bootstrap), target{single: true})
		if err != nil {
			return
		}
		out, err := single(docs)
		if err != nil {
			return
		}
		merged, _ := merge(docs)
		if merged.Get("") != nil {
			return // an empty key is written as null, which is the same to PyYAML but not to means
		}
		if !means(string(out), byKey(merged)) {
			t.Fatalf("got\n%s\nwant\n%s", out, yamltree.Document("", merged))
		}
	})
}
