package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
)

const (
	serviceAccountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"
	maxTicketBytes      = 1 << 20
)

// cloneTicket asks a session manager for a ticket to a copy of its own vCenter session.
// No error quotes the URL, which may hold a secret.
func (o Options) cloneTicket(ctx context.Context, creds Credentials, tokenFile string) (string, error) {
	token := creds.SessionManagerToken
	if token == "" {
		data, err := os.ReadFile(tokenFile)
		if err != nil {
			return "", fmt.Errorf("it has no token of its own, and the service account's cannot be read: %w", err)
		}
		token = string(data)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(creds.SessionManagerURL), nil)
	if err != nil {
		return "", errors.New("its URL is malformed")
	}
	req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))

	// vCenter's thumbprint and insecure flag say nothing of this host.
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if err := AddCAs(roots, o.CAFile); err != nil {
		return "", err
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: driverkit.LimitReplies(transport, maxTicketBytes)}).Do(req)
	var withURL *url.Error
	if errors.As(err, &withURL) {
		err = withURL.Err
	}
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()

	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusUnauthorized, http.StatusForbidden:
		return "", unauthorized(errors.New(resp.Status))
	default:
		return "", errors.New(resp.Status)
	}
	var reply struct {
		Token string `json:"token"`
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return "", fmt.Errorf("reading its reply: %w", err)
	}
	if reply.Token == "" {
		return "", errors.New("its reply holds no token")
	}
	return reply.Token, nil
}
