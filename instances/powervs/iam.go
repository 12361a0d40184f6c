package powervs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/internal/session"
)

const (
	// loginTimeout is short, since a token that is due for renewal still works.
	loginTimeout = 10 * time.Second
	// renewalPause follows a renewal that failed, so that not every request waits for an IAM that hangs.
	renewalPause = 30 * time.Second
)

// iam keeps the token that every request bears.
type iam struct {
	url       string
	transport http.RoundTripper
	read      func(context.Context) (Credentials, error)
	tokens    session.Manager[grant, string]

	// The manager's lock guards these.
	renewAt    time.Time
	generation int
	granted    grant // of the latest token
}

// A grant changes when the key does and when the token grows old. To the manager both are a rotation,
// so it keeps the present token until it has the next.
type grant struct {
	apiKey     string
	generation int
}

func newIAM(url string, transport http.RoundTripper, read func(context.Context) (Credentials, error)) *iam {
	a := &iam{url: url, transport: transport, read: read}
	a.tokens.Credentials, a.tokens.Login = a.grant, a.login
	return a
}

func (a *iam) grant(ctx context.Context) (grant, error) {
	c, err := a.read(ctx)
	if err != nil {
		return grant{}, err
	}
	if c.APIKey == "" {
		return grant{}, errors.New("the API key is empty")
	}
	if !a.renewAt.IsZero() && time.Now().After(a.renewAt) {
		a.renewAt, a.generation = time.Time{}, a.generation+1
	}
	return grant{apiKey: c.APIKey, generation: a.generation}, nil
}

func (a *iam) login(ctx context.Context, g grant) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	var reply *core.IamTokenServerResponse
	err := exchange(ctx, a.transport, g.apiKey, func(client *http.Client) (err error) {
		// Not GetToken: it holds a lock that the whole process shares, and renews in a goroutine that cannot be ended.
		reply, err = (&core.IamAuthenticator{ApiKey: g.apiKey, URL: a.url, Client: client}).RequestToken()
		return err
	})
	switch {
	case refused(err, http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden):
		// IAM answers an unknown key with 400.
		return "", fmt.Errorf("logging in to IAM: %w: %w", instances.ErrUnauthorized, err)
	case err != nil:
		if g.apiKey == a.granted.apiKey && g != a.granted {
			a.generation, a.renewAt = a.granted.generation, time.Now().Add(renewalPause)
		}
		return "", fmt.Errorf("logging in to IAM: %w", err)
	case reply.AccessToken == "":
		return "", errors.New("logging in to IAM: the reply holds no token")
	}
	// Counted from now, so that a wrong clock does not matter. With no lifetime, a 401 ends the token.
	a.granted, a.renewAt = g, time.Time{}
	if lifetime := time.Duration(reply.ExpiresIn) * time.Second; lifetime > 0 {
		a.renewAt = time.Now().Add(lifetime / 5 * 4)
	}
	return reply.AccessToken, nil
}

// do makes one call with a token, and once more with a new one if the service no longer accepts it.
func (a *iam) do(ctx context.Context, call func(client *http.Client, token string) error) error {
	expired := func(err error) bool { return hasStatus(err, http.StatusUnauthorized) }
	return a.tokens.Do(ctx, expired, func(token string) error {
		err := exchange(ctx, a.transport, token, func(client *http.Client) error { return call(client, token) })
		if refused(err, http.StatusUnauthorized, http.StatusForbidden) {
			return fmt.Errorf("%w; check the key's access to the workspace, and the account ID: %w", instances.ErrUnauthorized, err)
		}
		return err
	})
}
