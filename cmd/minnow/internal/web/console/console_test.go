package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func request(method, target string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	Handler().ServeHTTP(w, r)
	return w
}

func TestServesOnlyItsFiles(t *testing.T) {
	for _, test := range []struct {
		method, target string
		status         int
		contentType    string
	}{
		{http.MethodGet, "/", http.StatusOK, "text/html; charset=utf-8"},
		{http.MethodHead, "/", http.StatusOK, "text/html; charset=utf-8"},
		{http.MethodGet, "/assets/main.js", http.StatusOK, "text/javascript; charset=utf-8"},
		{http.MethodGet, "/assets/style/base.css", http.StatusOK, "text/css; charset=utf-8"},
		{http.MethodGet, "/assets/icon.svg", http.StatusOK, "image/svg+xml"},
		{http.MethodGet, "/assets", http.StatusNotFound, "application/json"},
		{http.MethodGet, "/assets/core/", http.StatusNotFound, "application/json"},
		{http.MethodGet, "/assets/../console.go", http.StatusNotFound, "application/json"},
		{http.MethodGet, "/topics", http.StatusNotFound, "application/json"},
		{http.MethodPost, "/", http.StatusMethodNotAllowed, "text/plain; charset=utf-8"},
	} {
		reply := request(test.method, test.target)
		if got := reply.Header().Get("Content-Type"); reply.Code != test.status || got != test.contentType {
			t.Errorf("%s %s gave %d and %s, want %d and %s", test.method, test.target, reply.Code, got, test.status, test.contentType)
		}
	}
}

func TestABrowserGetsAFileAgainOnlyIfItDiffers(t *testing.T) {
	tag := request(http.MethodGet, "/assets/main.js").Header().Get("ETag")
	if got := request(http.MethodGet, "/assets/main.js", "If-None-Match", tag).Code; got != http.StatusNotModified {
		t.Errorf("the same file gave %d", got)
	}
	if got := request(http.MethodGet, "/assets/shell.js", "If-None-Match", tag).Code; got != http.StatusOK {
		t.Errorf("another file gave %d", got)
	}
}

// sources returns the text of each embedded file, by name.
func sources(t *testing.T) map[string]string {
	t.Helper()
	texts := make(map[string]string)
	err := fs.WalkDir(assets, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := assets.ReadFile(name)
		texts[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

func TestThePageReachesEveryFileAndNoOther(t *testing.T) {
	unreached := sources(t)
	reference := regexp.MustCompile(`(?m)^import .* from '([^']+)';|(?:href|src)="([^"]+)"`)
	var visit func(name string)
	visit = func(name string) {
		text, isNew := unreached[name]
		if _, err := fs.Stat(assets, name); err != nil {
			t.Errorf("a file refers to %s, which is not embedded", name)
		}
		if !isNew {
			return
		}
		delete(unreached, name)
		for _, match := range reference.FindAllStringSubmatch(text, -1) {
			if imported, linked := match[1], match[2]; imported != "" {
				visit(path.Join(path.Dir(name), imported))
			} else {
				visit(linked)
			}
		}
	}
	visit("assets/index.html")
	for name := range unreached {
		t.Errorf("nothing loads %s", name)
	}
}

func TestNoFileParsesMarkupOrNamesAnotherOrigin(t *testing.T) {
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|setHTML|DOMParser|createContextualFragment|document\.write|srcdoc|\beval\(|new Function|url\(|https?://`)
	for name, text := range sources(t) {
		if found := forbidden.FindString(strings.ReplaceAll(text, "http://www.w3.org/2000/svg", "")); found != "" {
			t.Errorf("%s has %s", name, found)
		}
	}
}
