// Package console holds the web console: static files, embedded in the binary, that call /api/v1 from the browser.
//
// The files are served as they are written. There is no build step, and they load nothing from another origin. They
// hold no data of the cluster, so they need no authentication; the console's own routes are URL fragments, so the server
// knows only / and /assets/. The handler may be called concurrently.
//
// In assets, core has the framework (views, routes, polling, exact JSON), ui the parts that pages share, and pages one
// module for each screen or dialog. Names and records reach the document only as text nodes, through core/view.js.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

// The files are read-only data of the binary, which costs no memory until a browser asks for it.
//
//go:embed assets
var assets embed.FS

// Handler serves the console's page at / and its files under /assets/.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the console's files can only be read; the API is under /api/v1", http.StatusMethodNotAllowed)
		return
	}
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "assets/index.html"
	}
	content, err := assets.ReadFile(name)
	if err != nil {
		// The port's root is also the schema registry's, whose clients expect this form for a route that it lacks.
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprintln(w, `{"error_code":404,"message":"no such page: the console and the schema registry are at /, and the API is under /api/v1"}`)
		return
	}
	// A browser keeps each file but revalidates it, so that it never runs an old console against an upgraded broker.
	digest := sha256.Sum256(content)
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, digest[:12]))
	w.Header().Set("Content-Type", contentType(name))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// contentType avoids package mime, which reads the system's tables. On Windows these may map .js to text/plain,
// and a browser then refuses to run the module.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "application/octet-stream"
	}
}
