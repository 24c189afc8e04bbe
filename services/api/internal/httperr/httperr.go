// Package httperr makes and writes the api's error answers.
package httperr

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/crashfeed/crashfeed/pkg/client"
)

// New returns an error that is answered with that status.
func New(status int, format string, args ...any) *client.Error {
	return &client.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Parameter returns a 400 that names the parameter, header or field at fault.
func Parameter(name, format string, args ...any) *client.Error {
	return &client.Error{Status: http.StatusBadRequest, Parameter: name, Message: name + ": " + fmt.Sprintf(format, args...)}
}

// Write answers with the error.
func Write(w http.ResponseWriter, err *client.Error) {
	w.Header().Set("Content-Type", "application/json")
	if err.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="crashfeed"`)
	}
	w.WriteHeader(err.Status)
	_ = json.NewEncoder(w).Encode(err) // A failure means that the caller has gone.
}
