package connect

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSessionManagerGetsTheServiceAccountsCurrentTokenByDefault(t *testing.T) {
	// The reply is whatever the token says.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "token")
	for token, want := range map[string]string{`{"token":"a"}`: "a", `{"token":"b"}`: "b", `{}`: "", `null`: "", `<html>`: ""} {
		if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Options{}.cloneTicket(t.Context(), Credentials{SessionManagerURL: server.URL}, file)
		if got != want || (err == nil) == (want == "") {
			t.Errorf("%s: got %q, %v", token, got, err)
		}
	}
}
