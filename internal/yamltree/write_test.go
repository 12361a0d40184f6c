package yamltree

import (
	"reflect"
	"strings"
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

func TestACertificateIsShownToTheParserAsTwoLines(t *testing.T) {
	line := strings.Repeat("MIIC", 16) + "\n"
	short, runs := elide([]byte("a: |\n" + strings.Repeat("  "+line, 20) + "b: 1\n"))
	tree, err := parse(short, runs, true)
	if err != nil || strings.Count(string(short), "\n") != 4 || tree.Get("a").Text != strings.Repeat(line, 20) || tree.Get("b").Line != 22 {
		t.Errorf("%q was read as %+v, %v", short, tree, err)
	}
}

func FuzzElidingChangesNothing(f *testing.F) {
	for _, seed := range []string{
		"a: &a |\n  @\n   @\n  x\nb: *a\nc: >\n  @\n  @\nd:\n  @\ne: 'x\n  @\n  '\nf: [\n @\n]\n",
		"a: \"x\\\n  @\n  \"\n", "a: \"\\x5aq9z0.\"\nb:\n  @\n", "a: Zq9z7.\nb:\n  @\n", "a: 1\n@\n",
		"a: &a |\n  @\n  @\n  @\n   @\n   @\n   @\n\n  @\n  @\nb: *a\nc: >\n  @\n  @\n  @\n   @\n   @\n   @\nd:\n  @\n  @\n  @\ne:\nf: [\n @\n @\n @\n, x]\ng: 'x\n @\n @\n @\n '\n",
		"a: \"x\\\n  @\n  @\n  @\n  \"\nb: 1\n", "a: \"\\x5aq9z0.\"\nb:\n  @\n  @\n", "a: Zq9z7.\nb:\n  @\n  @\n",
		"a: 1\rb: 2\rc: 3\rd: |\n @\n @\n @\ne: 1\n", "?\n @\n @\n @\n? b\n", "a: |\n @\n @\n @\nb: !x c\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		data := []byte(strings.ReplaceAll(text, "@", strings.Repeat("aZ0+/=", 6)))
		got, gotErr := Parse(data)
		want, wantErr := parse(data, nil, true)
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(gotErr, wantErr) {
			t.Fatalf("%q is read differently: %v, %v", data, gotErr, wantErr)
		}
	})
}
