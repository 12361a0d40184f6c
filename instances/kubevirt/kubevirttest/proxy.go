package kubevirttest

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	virtv1 "kubevirt.io/api/core/v1"
)

// startProxy passes each request on with its own token, so that the API server judges it.
func (s *Server) startProxy() error {
	target, _, err := rest.DefaultServerUrlFor(s.admin)
	if err != nil {
		return err
	}
	if s.upstream, err = rest.TransportFor(rest.AnonymousClientConfig(s.admin)); err != nil {
		return err
	}
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: s.upstream,
		ErrorLog:  quiet,
	}
	mux := http.NewServeMux()
	mux.Handle("/", forward)
	mux.Handle("GET /apis/subresources.kubevirt.io/v1/namespaces/"+s.namespace+"/virtualmachineinstances/{name}/guestosinfo",
		ifAllowed(forward, s.serveGuestInfo))
	mux.HandleFunc("GET /apis/subresources.kubevirt.io/v1/version", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"gitVersion":"v1.6.0"}`)
	})

	s.proxy = httptest.NewUnstartedServer(s.faults.Wrap(s.rejectRevoked(mux), nil))
	s.proxy.Config.ErrorLog = quiet
	s.proxy.StartTLS()
	s.onClose(func() error {
		s.proxy.CloseClientConnections()
		s.proxy.Close()
		utilnet.CloseIdleConnectionsFor(s.upstream)
		return nil
	})
	return nil
}

func (s *Server) proxyCA() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.proxy.Certificate().Raw})
}

// rejectRevoked acts at once, where the API server would go on honouring a token from its cache.
func (s *Server) rejectRevoked(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		if s.accepted != "" && r.Header.Get("Authorization") == "Bearer "+s.accepted {
			r.Header.Set("Authorization", "Bearer "+s.token)
		}
		revoked := s.revoked[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		s.mu.Unlock()
		if revoked {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// ifAllowed serves a route that the API server lacks. It checks rights before routes, so its 404 means "allowed".
func ifAllowed(apiserver http.Handler, serve http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verdict := httptest.NewRecorder()
		apiserver.ServeHTTP(verdict, r)
		if verdict.Code == http.StatusNotFound {
			serve(w, r)
			return
		}
		w.WriteHeader(verdict.Code)
		_, _ = verdict.Body.WriteTo(w)
	})
}

func (s *Server) serveGuestInfo(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	hostname, running := s.hostnames[r.PathValue("name")]
	s.mu.Unlock()
	if !running {
		http.Error(w, "no guest agent is connected", http.StatusConflict)
		return
	}
	_ = json.NewEncoder(w).Encode(virtv1.VirtualMachineInstanceGuestAgentInfo{Hostname: hostname})
}
