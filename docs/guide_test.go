package docs_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A reader who has only the page must end up with the whole controller, and a short one.
func TestTheProvidersGuideHoldsItsWholeController(t *testing.T) {
	page, err := os.ReadFile("move-a-provider.md")
	if err != nil {
		t.Fatal(err)
	}
	file, err := os.ReadFile("../examples/provider/provider.go")
	if err != nil {
		t.Fatal(err)
	}
	var snippets string
	for _, m := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		snippets += m[1]
	}
	_, code, found := strings.Cut(string(file), "\n)\n") // the end of the imports
	if !found || !strings.HasPrefix(even(snippets), even(code)) {
		t.Error("the page's snippets, in order, are not the code of examples/provider/provider.go")
	}
	if lines := strings.Count(string(file), "\n"); lines >= 120 {
		t.Errorf("the controller has %d lines, want under 120", lines)
	}
}
