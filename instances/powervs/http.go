package powervs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// callTimeout is that of IBM's SDK. It matters only if the caller sets no deadline.
const callTimeout = 2 * time.Minute

// exchange runs one call of an IBM SDK on a client of its own. That gives a context to the calls that
// take none, and keeps the causes that the SDKs would flatten to text. The secret is kept out of errors.
func exchange(ctx context.Context, next http.RoundTripper, secret string, call func(*http.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var failure error
	err := call(&http.Client{Transport: driverkit.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		// Checked here, since the SDKs would take an empty body for an empty list.
		var body json.RawMessage
		if body, failure = driverkit.SendJSON[json.RawMessage](next, req.WithContext(ctx), secret); failure != nil {
			return nil, failure
		}
		header := http.Header{"Content-Type": {"application/json"}}
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(body)), Request: req}, nil
	})})
	if e, ok := driverkit.AsStatus(failure); ok && !json.Valid(e.Body) {
		e.Hint = "these are not IBM's words; is a proxy in the way?"
	}
	if failure == nil && err != nil {
		return fmt.Errorf("unreadable reply: %w", err)
	}
	return failure
}

// refused reports whether IBM itself answered with one of codes. A proxy's page is not JSON.
func refused(err error, codes ...int) bool {
	e, ok := driverkit.AsStatus(err, codes...)
	return ok && json.Valid(e.Body)
}
