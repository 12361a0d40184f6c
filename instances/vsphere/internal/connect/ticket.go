package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
)

const (
	serviceAccountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"
	maxTicketBytes      = 1 << 20
)

// cloneTicket asks a session manager for a ticket to a copy of its own vCenter session.
// No error quotes the URL, which may hold a secret.
func (o Options) cloneTicket(ctx context.Context, creds Credentials, tokenFile string) (_ string, err error) {
	token := strings.TrimSpace(creds.SessionManagerToken)
	if token == "" {
		if token, err = driverkit.ReadSecret(tokenFile); err != nil {
			return "", fmt.Errorf("it has no token of its own, and the service account's cannot be read: %w", err)
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSpace(creds.SessionManagerURL), nil)
	if err != nil {
		return "", errors.New("its URL is malformed")
	}
	req.Header.Set("Authorization", "Bearer "+token)

	// vCenter's thumbprint and insecure flag say nothing of this host.
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if err := AddCAs(roots, o.CAFile); err != nil {
		return "", err
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	reply, err := driverkit.SendJSON[struct{ Token string }](driverkit.LimitReplies(transport, maxTicketBytes), req, req.URL.Host+req.URL.Path, token)
	switch {
	case driverkit.HasStatus(err, http.StatusForbidden):
		err = unauthorized(err)
	case err == nil && reply.Token == "":
		err = errors.New("its reply holds no token")
	}
	return reply.Token, err
}
