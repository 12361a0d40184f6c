package vspheretest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/providerkit/providerkit/instances/vsphere"
)

const (
	restSessionPath    = "/rest/com/vmware/cis/session"
	restSessionHeader  = "vmware-api-session-id"
	sessionManagerPath = "/session-manager"
)

// logins holds the drivers' password and REST sessions. The simulator cannot count or end its own.
type logins struct {
	mu                  sync.Mutex
	accepted, presented string
	attempts            int
	rest                map[string]bool
}

func (l *logins) password() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.presented
}

func (l *logins) try(password string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts++
	return password == l.accepted
}

// SetPasswords sets the password that the server accepts, and the one that [Server.Config] presents.
// The session manager accepts the former as its token. No session ends.
func (s *Server) SetPasswords(accepted, presented string) {
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	s.logins.accepted, s.logins.presented = accepted, presented
}

// Logins returns how often drivers have presented a password, and how many of their SOAP and REST sessions are open.
func (s *Server) Logins() (attempts, open int) {
	soap := len(s.soapSessions())
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	return s.logins.attempts, soap + len(s.logins.rest)
}

// SessionManagerCredentials returns credentials that log in by cloning a session.
func (s *Server) SessionManagerCredentials() vsphere.Credentials {
	return vsphere.Credentials{SessionManagerURL: s.front.URL + sessionManagerPath, SessionManagerToken: s.logins.password()}
}

// EndSessions ends every driver's sessions, as a restart of vCenter would.
func (s *Server) EndSessions() {
	s.world.Lock()
	defer s.world.Unlock()
	ctx := s.context()
	for _, key := range s.soapSessions() {
		s.registry().SessionManager().TerminateSession(ctx, &types.TerminateSession{SessionId: []string{key}})
	}
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	clear(s.logins.rest)
}

// context returns what the simulator needs to know of a caller from inside.
func (s *Server) context() *simulator.Context {
	session := &simulator.Session{Registry: simulator.NewRegistry(), Map: s.registry()}
	return &simulator.Context{Context: context.Background(), Map: s.registry(), Session: session}
}

// soapSessions returns the keys of all but the administrator's.
func (s *Server) soapSessions() []string {
	manager := s.context().Session.Get(*s.admin.ServiceContent.SessionManager).(*simulator.SessionManager)
	var keys []string
	for _, session := range manager.SessionList {
		if session.Key != s.admin.SessionCookie().Value {
			keys = append(keys, session.Key)
		}
	}
	return keys
}

func (s *Server) validLogin(req *types.Login) bool {
	if password, _ := s.adminLogin.Password(); req.UserName == s.adminLogin.Username() && req.Password == password {
		return true
	}
	return s.logins.try(req.Password) && req.UserName == username
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", s.serveSOAP)
	mux.Handle("/rest/", s.tagFaults.Wrap(http.HandlerFunc(s.serveREST), s.EndSessions))
	mux.HandleFunc(sessionManagerPath, s.serveTicket)
	return mux
}

func (s *Server) serveSOAP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // Faults has it in memory
	r.Body = io.NopCloser(bytes.NewReader(body))
	switch {
	case bytes.Contains(body, []byte("WaitForUpdates")):
		// A long poll waits for a change, so it must not keep changes out.
	case bytes.Contains(body, []byte("_Task xmlns")):
		// The simulator's tasks skip some locks, and would race with each other and with searches.
		s.world.Lock()
		defer s.world.Unlock()
		defer s.forgetOldTasks()
		defer s.AwaitTasks() // those that the task started
		defer s.AwaitTasks()
	default:
		s.world.RLock()
		defer s.world.RUnlock()
	}
	s.model.Service.ServeMux.ServeHTTP(w, r)
}

func (s *Server) serveREST(w http.ResponseWriter, r *http.Request) {
	onSession := r.URL.Path == restSessionPath && r.URL.RawQuery == ""
	if onSession && r.Method == http.MethodPost {
		s.restLogin(w, r)
		return
	}
	id, logout := r.Header.Get(restSessionHeader), onSession && r.Method == http.MethodDelete
	s.logins.mu.Lock()
	known := s.logins.rest[id]
	if logout {
		delete(s.logins.rest, id)
	}
	s.logins.mu.Unlock()
	switch {
	case !known && !slices.Contains(s.soapSessions(), id):
		w.WriteHeader(http.StatusUnauthorized)
	case !logout:
		r.Header.Set(restSessionHeader, s.adminREST.SessionID())
		s.model.Service.ServeMux.ServeHTTP(w, r)
	}
}

func (s *Server) restLogin(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	signed := strings.HasPrefix(r.Header.Get("Authorization"), "SIGN ")
	if !signed && !s.validLogin(&types.Login{UserName: user, Password: password}) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	id := rand.Text()
	s.logins.mu.Lock()
	s.logins.rest[id] = true
	s.logins.mu.Unlock()
	_ = json.NewEncoder(w).Encode(map[string]string{"value": id})
}

func (s *Server) serveTicket(w http.ResponseWriter, r *http.Request) {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); !ok || !s.logins.try(token) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	ticket, err := s.admin.SessionManager.AcquireCloneTicket(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]string{"token": ticket})
}
