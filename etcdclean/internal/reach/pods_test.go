package reach

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
)

// The error is client-go's own, so each version that the tests run on shows its own type.
func TestOnlyARefusedUpgradeNeedsSPDY(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	executor, err := remotecommand.NewWebSocketExecutor(&rest.Config{Host: server.URL}, http.MethodGet, server.URL)
	if err != nil {
		t.Fatal(err)
	}
	stream := func() error {
		return fmt.Errorf("exec: %w", executor.StreamWithContext(t.Context(), remotecommand.StreamOptions{Stdout: io.Discard}))
	}
	if err := stream(); !NeedsSPDY(err) {
		t.Errorf("no fallback after %v", err)
	}
	server.Close()
	for _, err := range []error{nil, context.DeadlineExceeded, stream()} {
		if NeedsSPDY(err) {
			t.Errorf("a fallback after %v", err)
		}
	}
}
