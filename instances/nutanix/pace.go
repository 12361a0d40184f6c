package nutanix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// maxHold keeps one wild Retry-After from silencing the driver for good.
const maxHold = 5 * time.Minute

var errThrottled = errors.New("throttled")

// A pacer keeps a driver's requests, retries included, within Prism's rate limits.
type pacer struct {
	vms, others slots

	mu   sync.Mutex
	hold time.Time // from a refusal; it stops every request
}

// slots holds the times at which each of a second's requests may next be sent; nil is no limit.
// A slot rests for a second after its reply. Unlike a token bucket, that holds at the server
// however the network bunches the requests.
type slots chan time.Time

func newPacer(vmReads int) *pacer {
	vmReads = cmp.Or(vmReads, 2)
	if vmReads < 0 {
		return &pacer{}
	}
	return &pacer{vms: newSlots(vmReads), others: newSlots(5 * vmReads)}
}

func newSlots(n int) slots {
	s := make(slots, n)
	for range n {
		s <- time.Time{}
	}
	return s
}

func (p *pacer) wrap(next http.RoundTripper) http.RoundTripper {
	return driverkit.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		s := p.others
		if strings.Contains(r.URL.Path, "/vms") {
			s = p.vms
		}
		var free time.Time
		if s != nil {
			select {
			case free = <-s:
				defer func() { s <- free }()
			case <-r.Context().Done():
				return nil, r.Context().Err()
			}
		}
		if err := p.wait(r.Context(), free); err != nil {
			return nil, err
		}
		resp, err := next.RoundTrip(r)
		free = time.Now().Add(time.Second)
		if err == nil {
			p.note(resp)
		}
		return resp, err
	})
}

func (p *pacer) wait(ctx context.Context, free time.Time) error {
	for {
		p.mu.Lock()
		hold := p.hold
		p.mu.Unlock()
		if deadline, ok := ctx.Deadline(); ok && hold.After(deadline) {
			return fmt.Errorf("%w: Prism asked for no request before %s", errThrottled, hold.UTC().Format(time.RFC3339))
		}
		pause := max(time.Until(free), time.Until(hold))
		if pause <= 0 {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *pacer) note(resp *http.Response) {
	until := time.Now().Add(min(askedPause(resp), maxHold))
	p.mu.Lock()
	defer p.mu.Unlock()
	if until.After(p.hold) {
		p.hold = until
	}
}

// askedPause returns a refusal's Retry-After or, for a throttle without one, the period of the limit.
func askedPause(resp *http.Response) time.Duration {
	// With no backoff of its own to give, this returns Retry-After, or zero.
	pause := retryablehttp.DefaultBackoff(0, 0, 0, resp)
	if pause == 0 && resp.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.ParseUint(resp.Header.Get("X-Api-Ratelimit-Refresh-Period-Seconds"), 10, 16)
		return time.Duration(seconds) * time.Second
	}
	return pause
}
