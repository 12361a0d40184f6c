package etcdcluster

import (
	"sync"
	"testing"
	"time"
)

const (
	// Timeout is long enough for one healthy call on a heavily loaded machine, most of the time.
	// Use it as etcdclean's Timeout, and retry with [Eventually]. A hung member costs all of it.
	Timeout = 30 * time.Second

	patience = 6 * time.Minute
)

// Eventually calls try until it returns nil, and fails the test if that takes minutes.
func Eventually(t testing.TB, what string, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// More clusters than this starve one another when the machine is busy.
var slots = make(chan struct{}, 3)

// Together runs subtests several at once. They mostly wait, and t.Parallel would run only one for each core.
func Together(t *testing.T, tests map[string]func(*testing.T)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(name, test)
		})
	}
	wg.Wait()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
