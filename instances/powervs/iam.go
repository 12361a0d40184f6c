package powervs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/IBM/go-sdk-core/v5/core"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/driverkit"
)

// loginTimeout is short, since a token that is due for renewal still works.
const loginTimeout = 10 * time.Second

type token = *core.IamTokenServerResponse

func (d *Driver) login(ctx context.Context, c Credentials) (reply token, _ error) {
	if c.APIKey == "" {
		return nil, errors.New("the API key is empty")
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	err := exchange(ctx, d.transport, c.APIKey, func(client *http.Client) (err error) {
		// Not GetToken: it holds a lock that the whole process shares, and renews in a goroutine that cannot be ended.
		reply, err = (&core.IamAuthenticator{ApiKey: c.APIKey, URL: d.urls.iam.String(), Client: client}).RequestToken()
		return err
	})
	switch {
	case refused(err, http.StatusBadRequest, http.StatusForbidden):
		// IAM answers an unknown key with 400.
		return nil, fmt.Errorf("logging in to IAM: %w: %w", instances.ErrUnauthorized, err)
	case err != nil:
		return nil, fmt.Errorf("logging in to IAM: %w", err)
	case reply.AccessToken == "":
		return nil, errors.New("logging in to IAM: the reply holds no token")
	}
	return reply, nil
}

// do makes one call with a token, and once more with a new one if the service no longer accepts it.
func (d *Driver) do(ctx context.Context, call func(client *http.Client, token string) error) error {
	return d.tokens.Do(ctx, func(t token) error {
		err := exchange(ctx, d.transport, t.AccessToken, func(client *http.Client) error { return call(client, t.AccessToken) })
		if e, ok := driverkit.AsStatus(err, http.StatusUnauthorized, http.StatusForbidden); ok && json.Valid(e.Body) {
			e.Hint = "check the key's access to the workspace, and the account ID"
			return fmt.Errorf("%w: %w", instances.ErrUnauthorized, err)
		}
		return err
	})
}
