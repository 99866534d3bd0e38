package registry_test

import (
	"net/http/httptest"
	"testing"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/registrytest"
)

func TestRepliesAreThoseOfConfluentsRegistry(t *testing.T) {
	server := httptest.NewServer(registry.Handler{Backend: registrytest.NewBackend(), Limits: registry.LimitsFor(0)})
	defer server.Close()
	registrytest.Replay(t, server.Client(), server.URL, "testdata")
}
