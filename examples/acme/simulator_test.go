package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/providerid"
)

const validToken = "sesame"

// simulator is Acme's API on loopback, and an instancestest.Platform.
// It shares no type with the driver, so that one mistake cannot hide in both.
type simulator struct {
	url    *url.URL
	faults instancestest.Faults

	mu  sync.Mutex
	vms map[string]*simulatedVM
}

type simulatedVM struct {
	ID     string       `json:"id"`
	Name   string       `json:"name"`
	Status string       `json:"status"`
	Zone   string       `json:"zone"`
	IPs    []netip.Addr `json:"ips"`
}

func newSimulator(t *testing.T) *simulator {
	s := &simulator{vms: map[string]*simulatedVM{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/servers", s.search)
	api := httptest.NewServer(s.faults.Wrap(mux, nil))
	t.Cleanup(func() {
		s.faults.Clear()
		api.Close()
	})
	s.url = &url.URL{Scheme: "http", Host: api.Listener.Addr().String()}
	return s
}

func (s *simulator) search(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+validToken {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	filters, found := r.URL.Query(), []*simulatedVM{}
	for _, vm := range s.vms {
		if len(filters) == 0 || slices.Contains(filters["id"], vm.ID) || slices.Contains(filters["name"], vm.Name) {
			found = append(found, vm)
		}
	}
	_ = json.NewEncoder(w).Encode(map[string][]*simulatedVM{"servers": found})
}

func (s *simulator) NewDriver() (instances.Driver, error) {
	return &driver{endpoint: s.url, token: func() (string, error) { return validToken, nil }}, nil
}

func (s *simulator) Faults() *instancestest.Faults { return &s.faults }

func (s *simulator) AddVM(name string, ips ...netip.Addr) (instances.Node, error) {
	var id providerid.UUID
	rand.Read(id[:])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.vms[name] = &simulatedVM{ID: id.String(), Name: name, Status: "on", Zone: "north", IPs: ips}
	return instances.Node{Name: name, SystemUUID: id, ProviderID: "acme://" + id.String()}, nil
}

func (s *simulator) SetIPs(name string, ips ...netip.Addr) error {
	return s.change(name, func(vm *simulatedVM) { vm.IPs = ips })
}

func (s *simulator) StopVM(name string) error {
	return s.change(name, func(vm *simulatedVM) { vm.Status = "off" })
}

func (s *simulator) DestroyVM(name string) error {
	return s.change(name, func(*simulatedVM) { delete(s.vms, name) })
}

func (s *simulator) change(name string, edit func(*simulatedVM)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.vms[name] == nil {
		return fmt.Errorf("there is no VM named %q", name)
	}
	edit(s.vms[name])
	return nil
}
