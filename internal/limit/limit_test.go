package limit

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestReaderAcceptsTheLimitAndRefusesOneByteMore(t *testing.T) {
	if got, err := io.ReadAll(Reader(strings.NewReader("1234"), "test", 4)); err != nil || string(got) != "1234" {
		t.Errorf("at the limit: %q, %v", got, err)
	}
	_, err := io.ReadAll(Reader(strings.NewReader("12345"), "test", 4))
	if err == nil || err.Error() != "over the test limit of 4 bytes" {
		t.Errorf("past the limit: %v", err)
	}
}

func TestTransportRefusesLongReplies(t *testing.T) {
	for name, chunked := range map[string]bool{"declared length": false, "chunked": true} {
		t.Run(name, func(t *testing.T) {
			srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if chunked {
					w.(http.Flusher).Flush()
				}
				_, _ = io.WriteString(w, "12345")
			}))
			defer srv.Close()
			resp, err := (&http.Client{Transport: Transport(srv.Client().Transport, 4)}).Get(srv.URL)
			if err == nil {
				defer resp.Body.Close()
				_, err = io.ReadAll(resp.Body)
			}
			if !errors.As(err, new(*Error)) {
				t.Errorf("got %v, want a limit error", err)
			}
		})
	}
}

func TestPagerEndsEndlessListings(t *testing.T) {
	var p Pager
	for i := range Pages {
		if err := p.Page(strconv.Itoa(i)); err != nil {
			t.Fatalf("page %d: %v", i, err)
		}
	}
	if err := p.Page("7"); !errors.Is(err, ErrRepeatedPage) {
		t.Errorf("repeated page: %v", err)
	}
	if !errors.As(p.Page("new"), new(*Error)) {
		t.Error("a page past the limit was accepted")
	}
}
