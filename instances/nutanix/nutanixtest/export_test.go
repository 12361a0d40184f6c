package nutanixtest

import "net/http"

// Handler is what the server runs behind TLS, faults included.
func (s *Server) Handler() http.Handler { return s.http.Config.Handler }
