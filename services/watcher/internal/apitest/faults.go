package apitest

import (
	"maps"
	"net/http"
	"slices"
)

// Interceptor reports whether it has answered a request in the server's place.
type Interceptor func(http.ResponseWriter, *http.Request) bool

// Intercept shows each later request to the function first, or with nil to none.
func (s *Server) Intercept(first Interceptor) { s.intercept.Store(&first) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if first := s.intercept.Load(); first == nil || *first == nil || !(*first)(w, r) {
		s.Mux.ServeHTTP(w, r)
	}
}

// Cut closes every connection, so that the watches are asked for again.
func (s *Server) Cut() { s.server.CloseClientConnections() }

// Deny refuses rights such as "list nodes" or "watch pods in shop".
func (s *Server) Deny(rights ...string) {
	s.edit(func() {
		for _, right := range rights {
			s.denied[right] = true
		}
	})
}

// AllowAll gives back every right.
func (s *Server) AllowAll() { s.edit(func() { clear(s.denied) }) }

// Silence makes the open watches send nothing more, and never end.
func (s *Server) Silence() { s.edit(func() { s.era++ }) }

// Unseen makes changes that no watch reports: each gets a 410 afterwards.
func (s *Server) Unseen(changes func()) {
	s.edit(func() { s.paused = true })
	changes()
	s.edit(func() { s.paused, s.expired = false, len(s.history) })
}

// Backup returns a function that takes the objects and the resourceVersion back to the present, as a restore of etcd does.
func (s *Server) Backup() (restore func()) {
	var history []change
	objects := map[key]Object{}
	s.edit(func() { history = slices.Clone(s.history); maps.Copy(objects, s.objects) })
	return func() {
		s.edit(func() { s.history, s.objects = history, objects })
		s.Cut()
	}
}
