package instances

import (
	"context"

	"github.com/providerkit/providerkit/version"
)

// A Reporter is a [Driver] that can say what its endpoint runs and can do. Report only reads.
// It fails if the endpoint cannot be reached or rejects the login, and its error wraps the cause.
type Reporter interface {
	Report(context.Context) (version.Report, error)
}
