package server

import (
	"net/http"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/api/internal/access"
)

func (s *Server) instance(*request) (client.Instance, error) { return s.Instance, nil }

func (s *Server) session(r *request) (access.Session, error) { return s.Guard.Session(r.Request), nil }

func (s *Server) signIn(w http.ResponseWriter, r *request) error {
	credentials, err := readBody[struct {
		Token string `json:"token"`
		Key   string `json:"key"`
	}](w, r)
	if err != nil {
		return err
	}
	session, err := s.Guard.SignIn(w, r.Request, credentials.Token, credentials.Key)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, session)
}

func (s *Server) signOut(w http.ResponseWriter, r *request) error {
	if err := s.Guard.SignOut(w, r.Request); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
