package httpapi

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/internal/registry"
	registryservice "github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/protocol/budget"
)

// The schema registry has Confluent's routes and errors, so it bypasses the ServeMux. The mux
// would also redirect the registry's path /contexts/./subjects.

// maxDiscardedBytes is how much of a body that is too large is read before the error is sent. Most
// clients do not read a reply until they have sent the whole body.
const maxDiscardedBytes = 16 << 20

func (s *Server) bindRegistry(ctx context.Context) (net.Listener, error) {
	host, port, _ := s.settings.SchemaRegistryAddress()
	socket, err := network.ListenTCP(ctx, host, port)
	if network.IsAddressInUse(err) {
		return nil, fmt.Errorf("port %d is in use: pass another to --schema-registry", port)
	} else if err != nil {
		return nil, fmt.Errorf("--schema-registry: %w", network.ExplainListenError(host, port, err))
	}
	return socket, nil
}

// asksForRegistryRoot reports whether a request is for the registry's root, whose path it shares with
// the console. A client that accepts HTML or */* gets the console.
func (s *Server) asksForRegistryRoot(r *http.Request) bool {
	accept := r.Header.Get("Accept")
	wantsJSON := accept == "" || strings.Contains(accept, "json") && !strings.Contains(accept, "text/html")
	return r.URL.Path == "/" && (s.isRegistryOnly || wantsJSON && !isConsoleNavigation(r))
}

// serveRegistry serves a request that has passed the checks of TLS, host and origin.
func (s *service) serveRegistry(w http.ResponseWriter, r *http.Request) {
	requester, err := s.authenticate(r)
	if err != nil {
		s.offerLogins(w, r)
		writeRegistryError(w, err)
		return
	}
	backend := registryservice.Of(requester.Node)
	if backend == nil {
		registry.WriteError(w, registry.Errorf(http.StatusNotImplemented, "this node has no schema registry: use the HTTP address of a broker"))
		return
	}
	limits := registryservice.LimitsOf(s.settings)
	bodyBytes := r.ContentLength
	if bodyBytes > int64(limits.BodyBytes()) {
		_, _ = io.CopyN(io.Discard, r.Body, maxDiscardedBytes)
		registry.WriteError(w, limits.ErrBodyTooLarge())
		return
	} else if bodyBytes < 0 {
		bodyBytes = int64(limits.BodyBytes())
	}

	// Parsing is not counted here: the registry parses one schema at a time.
	const replyCopies = 2
	cost := replyCopies*int64(limits.ReplyBytes(r.URL.EscapedPath())) + bodyCopies*bodyBytes + queryCopies*int64(len(r.RequestURI))
	ctx, cancel := context.WithTimeoutCause(r.Context(), memoryWaitTimeout, errNoMemory)
	defer cancel()
	m := &connectionOf(r).connectionMemory
	if err := m.take(ctx, cost); err != nil {
		writeRegistryError(w, err)
		return
	}
	defer m.operation.Release()
	m.operation.Progress() // A client that trickles its body may be evicted.
	registry.Handler{
		Backend: pausingBackend{backend, &m.operation}, Limits: limits,
		SenderOf: func(*http.Request) registry.Sender {
			return registry.Sender{Principal: requester.Principal, Host: requester.Host}
		},
	}.ServeHTTP(w, r)
}

// pausingBackend exempts a request from eviction while it waits for the registry.
type pausingBackend struct {
	registry.Backend
	lease *budget.Lease
}

func (b pausingBackend) Do(ctx context.Context, request registry.Request) registry.Response {
	b.lease.Pause()
	return b.Backend.Do(ctx, request)
}

// writeRegistryError sends one of this package's errors in the form that the registry's clients read.
func writeRegistryError(w http.ResponseWriter, err error) {
	p := problemOf(err)
	registry.WriteError(w, registry.Errorf(registry.Code(p.status), "%s", p.Message))
}
