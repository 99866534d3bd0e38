package main

import (
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
)

func TestATakenHTTPPortIsOneSentenceAndTouchesNoData(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	dataDir := filepath.Join(t.TempDir(), "data")
	code, stdout, stderr := runToEnd(t, nil, "--listen", "127.0.0.1:0", "--http", taken.Addr().String(), "--data-dir", dataDir)
	if code != cli.ExitFailure || stdout != "" || !strings.Contains(stderr, "--http off") || strings.Count(stderr, "\n") != 1 {
		t.Errorf("exit %d, stdout %q, stderr %q", code, stdout, stderr)
	}
	if _, err := os.Stat(dataDir); !os.IsNotExist(err) {
		t.Error("the data directory is there:", err)
	}
}

func TestTheMountedRoutesAreGuardedAndInTheOpenAPIFile(t *testing.T) {
	flags, logger := serveflags.New(), slog.New(slog.DiscardHandler)
	if err := flags.Parse([]string{"--ephemeral", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--user", "admin:secret"}); err != nil {
		t.Fatal(err)
	}
	settings, err := serveflags.Settings(flags, nil, logger)
	if err != nil {
		t.Fatal(err)
	}
	running, err := startService(t.Context(), cli.Process{}, flags, settings, logger)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = running.close() }()
	send := func(pattern string) *http.Response {
		method, path, _ := strings.Cut(pattern, " ")
		request, _ := http.NewRequestWithContext(t.Context(), method, running.web.URL()+path, nil)
		request.Header.Set("Accept", "*/*")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = response.Body.Close() })
		return response
	}

	var specification struct {
		Paths map[string]map[string]struct{ Tags []string }
	}
	if err := json.NewDecoder(send("GET /api/v1/openapi.json").Body).Decode(&specification); err != nil {
		t.Fatal(err)
	}
	var listed, served []string
	for path, methods := range specification.Paths {
		for method, operation := range methods {
			if slices.Contains(operation.Tags, "mounted") {
				listed = append(listed, strings.ToUpper(method)+" "+path)
			}
		}
	}
	for _, route := range httpRoutes(running.cluster) {
		served = append(served, route.Pattern)
		if status := send(route.Pattern).StatusCode; status != http.StatusUnauthorized || route.Needs == 0 {
			t.Errorf("%s answers %d without a login, and needs %v", route.Pattern, status, route.Needs)
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(slices.Values(served))) {
		t.Errorf("served: %q\nlisted: %q", served, listed)
	}
	if page := send("GET /"); page.StatusCode != http.StatusOK || !strings.HasPrefix(page.Header.Get("Content-Type"), "text/html") {
		t.Error("the console answers", page.Status)
	}
}
