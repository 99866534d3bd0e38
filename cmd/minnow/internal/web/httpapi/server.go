// Package httpapi is the HTTP endpoint of a process: health, the JSON API under
// /api/v1, the console, and the routes that other packages register.
//
// It has no logic about topics or groups. It authenticates each request with the mechanisms
// of the client listeners, and runs package admin on Kafka connections that carry that
// identity. The broker's own ACLs therefore authorize every operation.
//
// A Server outlives the nodes behind it, holds no goroutine or timer while it is
// idle apart from its accept loop, and is safe for concurrent use.
package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/security/tlsconf"
	"github.com/minnow/minnow/protocol/budget"
)

const (
	// maxHeaderBytes has room for a URL with a position in each of 10,000 partitions.
	maxHeaderBytes = 256 << 10
	headerTimeout  = 10 * time.Second
	// stallTimeout bounds the reading of a request, each write, and an idle connection.
	stallTimeout = time.Minute
	// shutdownGrace is how long requests get to finish their replies after Close.
	shutdownGrace = time.Second
)

// Options holds the nodes and handlers that a Server serves.
type Options struct {
	// Nodes returns the nodes that are running now. There must be one at first.
	Nodes func() []*node.Node
	// Console gets the GET requests for paths that nothing else takes. It is open to
	// all, since it has to show the login form, so it must hold no data.
	Console http.Handler
	// Routes are authenticated and authorized in the same way as the API.
	Routes []Route
	// Version is the release of Minnow.
	Version string
}

// Server is the HTTP endpoint.
type Server struct {
	settings *config.Settings
	logger   *slog.Logger
	warnings *lograte.Logger
	listener *listener
	http     *http.Server
	hosts    func() hostNames
	// defaultPortInUse is set if the default port was in use, and a free one was chosen.
	defaultPortInUse bool
	// isRegistryOnly marks the port that the schema registry has to itself.
	isRegistryOnly bool
	// external is the schema registry that the settings name for records, if they name one.
	external admin.Registry
	// service is nil until Serve.
	service atomic.Pointer[service]
	// stop ends the context of every request.
	stop    context.CancelCauseFunc
	stopped chan struct{}
}

// Listen opens the HTTP port. HTTP must be turned on in the settings. From then on it answers health
// probes, so that a long recovery does not look like a hang. All other routes return 503 until Serve
// is called.
func Listen(ctx context.Context, settings *config.Settings, logger *slog.Logger) (*Server, error) {
	return open(ctx, settings, logger, false)
}

// ListenForRegistry is Listen for the schema registry's own port, which serves only the registry and
// health probes.
func ListenForRegistry(ctx context.Context, settings *config.Settings, logger *slog.Logger) (*Server, error) {
	return open(ctx, settings, logger, true)
}

func open(ctx context.Context, settings *config.Settings, logger *slog.Logger, isRegistryOnly bool) (s *Server, err error) {
	s = &Server{isRegistryOnly: isRegistryOnly, settings: settings, logger: logger, warnings: lograte.New(logger), stopped: make(chan struct{})}
	s.hosts = sync.OnceValue(func() hostNames { return hostNamesOf(settings) })
	s.listener = &listener{
		warnings: s.warnings, asksForCertificate: asksForCertificate(settings), open: make(map[string]int), limits: limitsOf(settings), memory: s.memory,
		maxOpen: int(min(maxConnections, settings.MemoryShare(memoryPerConnection), int64(node.HTTPDescriptors()))),
	}
	if security := settings.HTTPSecurity(); security != nil {
		if s.listener.tls, err = tlsconf.New(security, true, logger.With("listener", "HTTP")); err != nil {
			return nil, fmt.Errorf("HTTPS: %w", err)
		}
	}
	if s.external, err = openExternalRegistry(settings); err != nil {
		return nil, err
	}
	if s.listener.Listener, err = s.bind(ctx); err != nil {
		return nil, err
	}

	var baseCtx context.Context
	baseCtx, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.handle), ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelError),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, ReadTimeout: stallTimeout, IdleTimeout: stallTimeout,
		BaseContext: func(net.Listener) context.Context { return baseCtx },
		ConnState:   func(c net.Conn, state http.ConnState) { c.(*connection).onStateChange(state) }, // Accept returns no other type.
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connectionKey{}, c)
		},
	}
	go func() {
		defer close(s.stopped)
		defer s.external.Close()
		if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("HTTP is no longer served", "error", err)
		}
	}()
	return s, nil
}

// memory returns the budget that requests draw from, or nil before Serve.
func (s *Server) memory() *budget.Budget {
	if served := s.service.Load(); served != nil {
		return served.memory
	}
	return nil
}

func (s *Server) bind(ctx context.Context) (net.Listener, error) {
	if s.isRegistryOnly {
		return s.bindRegistry(ctx)
	}
	host, port, _ := s.settings.HTTPAddress()
	isDefault := !config.HTTP.IsSet(s.settings)
	if isDefault && slices.ContainsFunc(s.settings.Listeners(), func(l config.Listener) bool { return l.Port == port }) {
		s.defaultPortInUse, port = true, 0
	}
	socket, err := network.ListenTCP(ctx, host, port)
	if isDefault && network.IsAddressInUse(err) {
		s.defaultPortInUse = true
		socket, err = network.ListenTCP(ctx, host, 0)
	}
	switch {
	case network.IsAddressInUse(err):
		return nil, fmt.Errorf("port %d is in use: pass another to --http, or --http off", port)
	case err != nil:
		return nil, fmt.Errorf("--http: %w", network.ExplainListenError(host, port, err))
	}
	return socket, nil
}

// Serve makes the rest of the endpoint available. It does not block.
func (s *Server) Serve(options Options) {
	served := newService(s, options)
	if served.node() == nil {
		return // The node has failed already, and requests cannot be authenticated without one.
	}
	s.service.Store(served)

	if s.defaultPortInUse {
		s.logger.Warn("the default HTTP port is in use, so a free one was taken", "default", config.HTTP.Get(s.settings))
	}
	if s.isRegistryOnly {
		s.logger.Info("serving the schema registry", "url", s.URL())
	} else {
		s.logger.Info("serving the console, the API and metrics", "url", s.URL())
	}
	bound, _ := s.listener.Addr().(*net.TCPAddr)
	switch needsLogin := needsLogin(served.node()); {
	case bound.IP.IsLoopback():
	case !needsLogin:
		s.logger.Warn("anybody who can reach HTTP can use it, since no listener asks for a login or certificate", "address", bound)
	case s.listener.tls == nil && config.HTTPTLS.Get(s.settings) != config.HTTPOff:
		s.logger.Warn("HTTP serves only health to other machines, since their passwords would cross the network in the clear: "+tlsAdvice, "address", bound)
	case s.listener.tls == nil:
		s.logger.Warn("passwords cross the network in the clear, since HTTP has no TLS", "address", bound)
	}
}

// Addr returns a HOST:PORT of the endpoint that this machine can dial.
func (s *Server) Addr() string {
	bound, _ := s.listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(bound.Port))
	}
	return bound.String()
}

// URL returns Addr with its scheme.
func (s *Server) URL() string {
	if s.listener.tls != nil {
		return "https://" + s.Addr()
	}
	return "http://" + s.Addr()
}

// Close ends every request and closes the port. It returns once the
// reassignments that requests started have been cancelled.
func (s *Server) Close() {
	s.stop(errShuttingDown)
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	s.listener.closeUnused()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	<-s.stopped
	if served := s.service.Load(); served != nil {
		served.longRunning.awaitIdle()
	}
}

// handle is the entry point of every request.
func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	setProtectiveHeaders(w.Header())
	served := s.service.Load()
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		answerProbe(w, r, served)
		return
	}
	err := s.checkOrigin(r)
	if err == nil && served == nil {
		err = errStarting
	}
	if err == nil && served.wouldExposeLogin(connectionOf(r).host) {
		err = errLoginNeedsTLS
	}
	switch isForRegistry := s.isRegistryOnly || registry.Owns(r.URL.EscapedPath()); {
	case isForRegistry && err != nil:
		writeRegistryError(w, err)
	case err != nil:
		WriteError(w, err)
	case s.asksForRegistryRoot(r):
		WriteJSON(w, http.StatusOK, struct{}{}) // Health checks ask for this, so it needs no login.
	case isForRegistry:
		served.serveRegistry(w, r)
	default:
		served.mux().ServeHTTP(w, r)
	}
}
