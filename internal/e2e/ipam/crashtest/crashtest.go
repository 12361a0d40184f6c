// Package crashtest runs several processes against one pool on a real API server, with faults,
// and checks the history of their calls with porcupine.
package crashtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/providerkit/providerkit/ipam"
)

const processes, callers = 4, 64

// Spec is the pool that [Run] needs. It has just one address for each caller, so that addresses
// change hands, and a leak leaves some caller with none. They span two of a ConfigMap pool's pages.
func Spec() ipam.Spec {
	return ipam.Spec{Ranges: []ipam.Range{{
		Subnet:  netip.MustParsePrefix("192.0.2.0/24"),
		Start:   netip.AddrFrom4([4]byte{192, 0, 2, 101}),
		End:     netip.AddrFrom4([4]byte{192, 0, 2, 100 + callers}),
		Gateway: netip.MustParseAddr("192.0.2.1"),
	}}}
}

// Run starts the test binary as workers on an empty pool, which store reads. See [Worker].
// One is killed as it sends a write, and its successor takes up the calls that it left open.
func Run(t *testing.T, opener, kubeconfig string, store ipam.Store) {
	var workers []*process
	for p := range processes {
		j := job{Opener: opener, Seed: uint64(p), Kubeconfig: kubeconfig, Owners: map[string]int{}}
		for c := range callers / processes {
			// Long names make a ConfigMap pool flush often.
			j.Owners[fmt.Sprintf("process-%d/machine-%0200d", p, c)] = 0
		}
		if p == 0 {
			j.DieAtWrite = 3
		}
		workers = append(workers, start(t, j))
	}
	for _, w := range workers {
		w.begin(t)
	}
	events := workers[0].wait(t)
	rest := job{Opener: opener, Seed: processes, Kubeconfig: kubeconfig, Owners: maps.Clone(workers[0].job.Owners)}
	for _, e := range events {
		if e.Done {
			rest.Owners[e.Owner] = e.Step + 1
		}
	}
	successor := start(t, rest)
	successor.begin(t)
	for _, w := range append(workers[1:], successor) {
		events = append(events, w.wait(t)...)
	}

	counts := map[string]int{}
	for _, e := range events {
		counts[e.Fault]++
	}
	for _, fault := range []string{"conflict", "lost reply", "late write", "killed"} {
		if t.Logf("%s: %d", fault, counts[fault]); counts[fault] == 0 {
			t.Errorf("no fault %q occurred", fault)
		}
	}
	state, err := store.Load(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	if derived, err := state.Count(); err != nil || len(state.Held) != callers || (state.Counters != nil && *state.Counters != derived) {
		t.Errorf("%d addresses are held, with counters %v (%v); want %d and %v", len(state.Held), state.Counters, err, callers, derived)
	}
	checkHistory(t, events, state.Held)
}

type process struct {
	job    job
	cmd    *exec.Cmd
	stdin  io.Closer
	stderr bytes.Buffer
	ready  chan struct{}
	events chan []event
}

func start(t *testing.T, j job) *process {
	p := &process{job: j, cmd: exec.CommandContext(t.Context(), os.Args[0]), ready: make(chan struct{}), events: make(chan []event, 1)}
	text, _ := json.Marshal(j)
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), jobVariable+"="+string(text)), &p.stderr
	stdout, err := p.cmd.StdoutPipe()
	if err == nil {
		p.stdin, err = p.cmd.StdinPipe()
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		dec := json.NewDecoder(stdout)
		_ = dec.Decode(new(event))
		close(p.ready)
		var events []event
		for e := (event{}); dec.Decode(&e) == nil; e = (event{}) {
			events = append(events, e)
		}
		p.events <- events
	}()
	<-p.ready
	return p
}

func (p *process) begin(t *testing.T) {
	if err := p.stdin.Close(); err != nil {
		t.Fatal(err)
	}
}

func (p *process) wait(t *testing.T) []event {
	events := <-p.events
	if err := p.cmd.Wait(); (err != nil) != (p.job.DieAtWrite > 0) || p.stderr.Len() > 0 {
		t.Fatalf("worker: %v\n%s", err, &p.stderr)
	}
	return events
}

// An op is one call, as it bears on one address.
type op struct {
	kind  string // reserve, release or read
	owner string
	addr  netip.Addr
}

// ownership says that an address has one owner at a time, and that only that owner frees it.
var ownership = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		byAddr := map[netip.Addr][]porcupine.Operation{}
		for _, o := range history {
			byAddr[o.Input.(op).addr] = append(byAddr[o.Input.(op).addr], o)
		}
		return slices.Collect(maps.Values(byAddr))
	},
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		holder, o := state.(string), input.(op)
		switch {
		case o.kind == "reserve":
			return holder == "" || holder == o.owner, o.owner
		case o.kind == "release" && holder == o.owner:
			return true, ""
		}
		return o.kind == "release" || holder == o.owner, holder
	},
}

// checkHistory takes a call that the killed process left open to last until its retry returns.
func checkHistory(t *testing.T, events []event, final []ipam.Entry) {
	var history []porcupine.Operation
	began, has := map[string]int64{}, map[string]netip.Addr{}
	for _, e := range events {
		if !e.Done {
			if began[e.Owner] == 0 {
				began[e.Owner] = e.Time
			}
			continue
		}
		o := op{"release", e.Owner, has[e.Owner]}
		if !releases[e.Step] {
			if e.Step > 0 && !releases[e.Step-1] && has[e.Owner] != e.Addr {
				t.Errorf("%s was given %s and then %s", e.Owner, has[e.Owner], e.Addr)
			}
			o, has[e.Owner] = op{"reserve", e.Owner, e.Addr}, e.Addr
		}
		history = append(history, porcupine.Operation{Input: o, Call: began[e.Owner], Return: e.Time})
		delete(began, e.Owner)
	}
	if want := callers * len(releases); len(history) != want {
		t.Errorf("%d calls returned, want %d", len(history), want)
	}
	now := time.Now().UnixNano()
	for _, e := range final {
		history = append(history, porcupine.Operation{Input: op{"read", e.Owner.Name, e.Addr}, Call: now, Return: now})
	}
	if !porcupine.CheckOperations(ownership, history) {
		t.Errorf("the history is not linearizable: %v", history)
	}
}
