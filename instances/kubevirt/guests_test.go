package kubevirt

import (
	"errors"
	"testing"
	"time"
)

func TestGuestsAreAskedLessOftenUntilTheAnswerChanges(t *testing.T) {
	start := time.Unix(1e9, 0)
	g, asked := guest{}.answered("localhost", nil, start), 1
	for ; g.due.Sub(start) < 24*time.Hour; asked++ {
		g = g.answered("localhost", nil, g.due)
	}
	if asked > 15 {
		t.Errorf("asked %d times in a day", asked)
	}

	now := g.due
	if g = g.answered("", errors.New("down"), now); g.hostname != "localhost" || g.due.Sub(now) > 2*time.Minute {
		t.Errorf("after a failure: %+v", g)
	}
	if g = g.answered("worker", nil, now); g.hostname != "worker" || g.due.Sub(now) != guestPause {
		t.Errorf("after a change: %+v", g)
	}
}
