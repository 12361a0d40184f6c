package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/instancestest"
	"github.com/providerkit/providerkit/providerid"
)

const pageSize = 4

// simulator is Acme's API on loopback, and an instancestest.LoginPlatform.
// It shares no type with the driver, so that one mistake cannot hide in both.
type simulator struct {
	url    *url.URL
	faults instancestest.Faults

	mu                  sync.Mutex
	vms                 map[string]*simulatedVM
	accepted, presented string
	logins              int
	sessions            map[string]bool
}

type simulatedVM struct {
	ID     string       `json:"id"`
	Name   string       `json:"name"`
	Status string       `json:"status"`
	Zone   string       `json:"zone"`
	IPs    []netip.Addr `json:"ips"`
}

func newSimulator(t *testing.T) *simulator {
	s := &simulator{vms: map[string]*simulatedVM{}, sessions: map[string]bool{}, accepted: "sesame", presented: "sesame"}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/session", s.login)
	mux.HandleFunc("DELETE /v1/session", s.logout)
	mux.HandleFunc("GET /v1/servers", s.search)
	api := httptest.NewServer(s.faults.Wrap(mux, s.endSessions))
	t.Cleanup(func() {
		s.faults.Clear()
		api.Close()
	})
	s.url = &url.URL{Scheme: "http", Host: api.Listener.Addr().String()}
	return s
}

func (s *simulator) login(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logins++
	if user, password, _ := r.BasicAuth(); user != "ccm" || password != s.accepted {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	token := rand.Text()
	s.sessions["Bearer "+token] = true
	_ = json.NewEncoder(w).Encode(map[string]string{"token": token})
}

func (s *simulator) logout(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, r.Header.Get("Authorization"))
	_, _ = io.WriteString(w, "{}")
}

func (s *simulator) endSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.sessions)
}

func (s *simulator) search(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sessions[r.Header.Get("Authorization")] {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	q, found, next := r.URL.Query(), []*simulatedVM{}, ""
	for _, vm := range s.vms {
		matches := (!q.Has("id") && !q.Has("name")) || slices.Contains(q["id"], vm.ID) || slices.Contains(q["name"], vm.Name)
		if matches && vm.ID > q.Get("after") {
			found = append(found, vm)
		}
	}
	slices.SortFunc(found, func(a, b *simulatedVM) int { return strings.Compare(a.ID, b.ID) })
	if len(found) > pageSize {
		found, next = found[:pageSize], found[pageSize-1].ID
	}
	_ = json.NewEncoder(w).Encode(struct {
		Servers []*simulatedVM `json:"servers"`
		Next    string         `json:"next,omitempty"`
	}{found, next})
}

func (s *simulator) NewDriver() (instances.Driver, error) {
	return newDriver(s.url, http.DefaultTransport, func(context.Context) (credentials, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return credentials{"ccm", s.presented}, nil
	}), nil
}

func (s *simulator) SetPasswords(accepted, presented string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.accepted, s.presented = accepted, presented
}

func (s *simulator) Logins() (attempts, open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logins, len(s.sessions)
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
