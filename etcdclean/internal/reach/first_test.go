package reach

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var errDown = errors.New("down")

// try ignores its context, as a stream's upgrade does.
func try(_ context.Context, route string) (string, error) {
	switch route {
	case "down":
		return "", errDown
	case "slow":
		time.Sleep(time.Minute)
	}
	return route, nil
}

func TestFirstPassesFailedAndSlowRoutesAndDiscardsLateAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		discarded, start := make(chan string, 4), time.Now()
		got, err := First(t.Context(), []string{"down", "slow", "good", "spare"}, try, func(s string) { discarded <- s })
		if got != "good" || err != nil || time.Since(start) != headStart {
			t.Errorf("got %q, %v after %s", got, err, time.Since(start))
		}
		time.Sleep(time.Hour)
		if len(discarded) != 1 || <-discarded != "slow" {
			t.Error("want the slow answer discarded, and no other")
		}
	})
}

func TestFirstReportsEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, routes := range [][]string{nil, {"down", "down"}, {"down", "slow"}} {
			_, err := First(ctx, routes, try, nil)
			if err == nil || errors.Is(err, errDown) != (routes != nil) || errors.Is(err, context.DeadlineExceeded) != slices.Contains(routes, "slow") {
				t.Errorf("%v: got %v", routes, err)
			}
		}
		time.Sleep(time.Hour)
	})
}
