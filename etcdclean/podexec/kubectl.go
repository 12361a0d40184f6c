package podexec

import (
	"context"
	"slices"

	"github.com/providerkit/providerkit/etcdclean"
)

// KubectlArgs returns the arguments with which kubectl would run etcdctl against the member via,
// for a person to review. It only reads. The caller appends etcdctl's own, and quotes them all.
func (c *Client) KubectlArgs(ctx context.Context, via etcdclean.Member) ([]string, error) {
	r, err := c.find(ctx, via)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]string{"-n", r.pod.From.Namespace(), "exec", r.pod.Name, "-c", c.container, "--", "etcdctl", "--endpoints=" + r.endpoint}, c.tlsFlags), nil
}
