// Package web serves the embedded web page.
package web

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	"github.com/crashfeed/crashfeed/pkg/event"
)

//go:embed static
var files embed.FS

// The system's own table is not to be trusted: on some Windows machines it makes scripts text/plain.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Serve answers with the page or one of its files. They hold no data, so they need no token.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := path.Clean("/" + r.URL.Path)
	if name == "/" {
		name = "/index.html"
	}
	body, err := read(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	_, _ = w.Write(body) // A failure means that the browser has gone.
}

// read also gives the one script that is no file: the causes and reasons that the page offers, which pkg/event lists.
func read(name string) ([]byte, error) {
	if name != "/names.js" {
		return files.ReadFile("static" + name)
	}
	names, err := json.Marshal(struct {
		Causes  []event.Cause  `json:"causes"`
		Reasons []event.Reason `json:"reasons"`
	}{event.Causes(), event.Reasons()})
	return fmt.Appendf(nil, "export const { causes, reasons } = %s;\n", names), err
}
