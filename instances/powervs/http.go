package powervs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	// callTimeout is that of IBM's SDK. It matters only if the caller sets no deadline.
	callTimeout = 2 * time.Minute
	// errorBytes is how much of a refusal is read.
	errorBytes = 16 << 10
)

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

// exchange runs one call of an IBM SDK on a client of its own. That gives a context to the calls that
// take none, and keeps the causes that the SDKs would flatten to text. Any status but 200 is a
// *statusError, so no redirect is followed. The secret is kept out of that error.
func exchange(ctx context.Context, next http.RoundTripper, secret string, call func(*http.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	t := &callTransport{ctx: ctx, next: next, secret: secret}
	err := call(&http.Client{Transport: t})
	if t.failure != nil {
		return t.failure
	}
	if err != nil {
		return fmt.Errorf("unreadable reply: %w", err)
	}
	return nil
}

type callTransport struct {
	ctx     context.Context
	next    http.RoundTripper
	secret  string
	failure error
}

func (t *callTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.fetch(req.WithContext(t.ctx))
	if err != nil {
		t.failure = fmt.Errorf("%s %s%s: %w", req.Method, req.URL.Host, req.URL.Path, err)
	}
	return resp, err
}

func (t *callTransport) fetch(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		// The status is the news, even if the body breaks off.
		body, _ := io.ReadAll(io.LimitReader(resp.Body, errorBytes))
		return nil, &statusError{code: resp.StatusCode, fromIBM: json.Valid(body), detail: strings.ReplaceAll(explanation(body), t.secret, "[redacted]")}
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	// The SDKs would take an empty body for an empty list.
	if !json.Valid(body) {
		return nil, errors.New("the reply is not JSON; is a proxy in the way?")
	}
	whole := *resp
	whole.Body = io.NopCloser(bytes.NewReader(body))
	return &whole, nil
}

// explanation finds the words in a refusal by any of the three services. A proxy's page has none.
func explanation(body []byte) string {
	var e struct{ Description, ErrorMessage, Message, Error string }
	_ = json.Unmarshal(body, &e)
	return cmp.Or(e.Description, e.ErrorMessage, e.Message, e.Error)
}

type statusError struct {
	code    int
	detail  string
	fromIBM bool // the body is JSON, which a proxy's page is not
}

func (e *statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code)))
	if e.detail != "" {
		text += fmt.Sprintf(": %.300q", e.detail)
	}
	if !e.fromIBM {
		text += ", not in IBM's words; is a proxy in the way?"
	}
	return text
}

func hasStatus(err error, codes ...int) bool {
	var e *statusError
	return errors.As(err, &e) && slices.Contains(codes, e.code)
}

// refused is hasStatus, but for a 400 or 403 that did not come from IBM.
func refused(err error, codes ...int) bool {
	var e *statusError
	return hasStatus(err, codes...) && errors.As(err, &e) && (e.fromIBM || e.code == http.StatusUnauthorized)
}
