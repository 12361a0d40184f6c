// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

// prose is a page without its code, where brackets are no link and "#" starts no heading.
func prose(page string) string { return regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, "") }

// anchors returns the fragments that lead to a page's headings.
func anchors(page string) (list []string) {
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(prose(page), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), "")
		list = append(list, strings.ReplaceAll(words, " ", "-"))
	}
	return list
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, link := files(t, ".md"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for page, text := range pages {
		for _, m := range link.FindAllStringSubmatch(prose(text), -1) {
			target, fragment := page, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if linked, ok := pages[target]; ok && fragment != "" && !slices.Contains(anchors(linked), fragment) {
				t.Errorf("%s: %s has no heading for #%s", page, target, fragment)
			}
		}
	}
}
