// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// files returns the text of the repository's files with that extension, by path.
func files(t *testing.T, ext string) map[string]string {
	found := map[string]string{}
	err := filepath.WalkDir("..", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != ".." && (strings.HasPrefix(d.Name(), ".") || d.Name() == "testdata"):
			return filepath.SkipDir
		case d.IsDir() || filepath.Ext(path) != ext:
			return nil
		}
		data, err := os.ReadFile(path)
		found[path] = string(data)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), ext, err)
	}
	return found
}

// source is all the Go code, with its spacing evened out.
func source(t *testing.T) string {
	var all strings.Builder
	for _, text := range files(t, ".go") {
		all.WriteString(even(text) + "\x00")
	}
	return all.String()
}

func even(code string) string { return strings.Join(strings.Fields(code), " ") }

// each calls check with every match of the pattern's first group in the manual.
func each(t *testing.T, pattern string, check func(page, match string)) {
	re, matches := regexp.MustCompile(pattern), 0
	for page, text := range files(t, ".md") {
		for _, m := range re.FindAllStringSubmatch(text, -1) {
			matches++
			check(page, m[1])
		}
	}
	if matches == 0 {
		t.Errorf("nothing matches %s", pattern)
	}
}

func TestGoSnippetsAreExcerptsOfCompiledCode(t *testing.T) {
	code := source(t)
	each(t, "(?s)```go\n(.*?)```", func(page, snippet string) {
		if !strings.Contains(code, even(snippet)) {
			t.Errorf("%s: no Go file holds:\n%s", page, snippet)
		}
	})
}

func TestNamedTestsExist(t *testing.T) {
	code := source(t)
	each(t, "`((?:Test|Benchmark|Fuzz)[A-Z0-9]\\w+)[`/]", func(page, name string) {
		if !strings.Contains(code, "func "+name+"(") {
			t.Errorf("%s: there is no %s", page, name)
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	each(t, `\]\(([^):#]+)(?:#[^)]*)?\)`, func(page, target string) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(page), target)); err != nil {
			t.Errorf("%s: %v", page, err)
		}
	})
}
