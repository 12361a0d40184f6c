package limit

import (
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
)

const replyLimit = "platform reply size"

// Transport bounds each reply from next to maxBytes, or to ReplyBytes if that is not positive.
func Transport(next http.RoundTripper, maxBytes int64) http.RoundTripper {
	if maxBytes <= 0 {
		maxBytes = ReplyBytes
	}
	return &transport{next: next, maxBytes: maxBytes}
}

type transport struct {
	next     http.RoundTripper
	maxBytes int64
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.ContentLength > t.maxBytes {
		_ = resp.Body.Close()
		return nil, &Error{Name: replyLimit, Value: t.maxBytes, Unit: "bytes"}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{Reader(resp.Body, replyLimit, t.maxBytes), resp.Body}
	return resp, nil
}

// CloseIdleConnections lets http.Client reach the transport underneath.
func (t *transport) CloseIdleConnections() {
	if c, ok := t.next.(interface{ CloseIdleConnections() }); ok {
		c.CloseIdleConnections()
	}
}

// ErrRepeatedPage reports a listing that would never end.
var ErrRepeatedPage = errors.New("the listing repeats a page")

// A Pager guards one listing. The zero value is ready.
type Pager struct {
	seen map[[sha256.Size]byte]bool
}

// Page records a page by something that identifies its content, such as its items' IDs.
func (p *Pager) Page(identity string) error {
	sum := sha256.Sum256([]byte(identity))
	switch {
	case p.seen[sum]:
		return ErrRepeatedPage
	case len(p.seen) >= Pages:
		return &Error{Name: "listing length", Value: Pages, Unit: "pages"}
	case p.seen == nil:
		p.seen = map[[sha256.Size]byte]bool{}
	}
	p.seen[sum] = true
	return nil
}
