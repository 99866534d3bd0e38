package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/budget"
)

// defaultMaxBodyBytes has room for thousands of ACLs, configs or offsets.
const defaultMaxBodyBytes = 1 << 20

// Route is a protected handler. The server calls it only if the request is not cross-origin,
// has authenticated where a listener requires that, and is authorized as the fields below say.
type Route struct {
	// Pattern is one of http.ServeMux, such as "GET /metrics".
	Pattern string
	// Needs is the ACL operation that the caller must have on the cluster. With the zero
	// value, the handler has to authorize by itself.
	Needs kmsg.ACLOperation
	// GivesSecrets limits the route to administrators if clients log in, and ACLs are
	// off or allow everyone by default. In that case Needs alone would admit every user.
	GivesSecrets bool
	// MaxBodyBytes bounds the request's body. Zero means 1 MiB.
	MaxBodyBytes int64
	// MemoryBytes is the memory that the handler needs, in addition to that for the body and query.
	MemoryBytes int64
	Handler     http.Handler
}

// service is the part of a Server that needs a running node. Serve creates it.
type service struct {
	*Server
	Options
	// mux is built for the first request, since most brokers never get one.
	mux func() *http.ServeMux
	// latest is the node that was last seen running. Its authentication and ACLs still
	// apply while no node is running.
	latest   atomic.Pointer[node.Node]
	sessions sessions
	// longRunning limits the long-running operations.
	longRunning semaphore
	// memory is the budget of the first node. It outlives that node, as connections do.
	memory *budget.Budget
}

func newService(server *Server, options Options) *service {
	s := &service{Server: server, Options: options}
	if n := s.node(); n != nil && n.IsBroker() {
		s.memory = n.Memory()
	} else {
		s.memory = budget.New(config.RequestMemoryBytes.Get(s.settings))
	}
	s.longRunning = make(semaphore, min(maxLongRunning, s.node().Settings().MemoryShare(memoryPerLongRunning)))
	s.mux = sync.OnceValue(s.newMux)
	return s
}

// node returns a ready node if there is one, else a running one, else a stopped one.
func (s *service) node() *node.Node {
	if running := s.Nodes(); len(running) > 0 {
		s.latest.Store(running[max(0, slices.IndexFunc(running, isReady))])
	}
	return s.latest.Load()
}

func (s *service) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, handler := range s.openRoutes() {
		mux.Handle(pattern, withMemoryLease(handler, maxHeaderBytes, 0))
	}
	for _, route := range slices.Concat(s.apiRoutes(), s.Routes) {
		mux.Handle(route.Pattern, s.protect(route))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.serveUnmatched(mux, w, r) })
	return mux
}

// openRoutes returns the routes that need no login.
func (s *service) openRoutes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET /api/v1/openapi.json": serveOpenAPI,
		"GET /api/v1/session":      s.describeSession,
		"POST /api/v1/session":     s.logIn,
		"DELETE /api/v1/session":   s.logOut,
	}
}

// protect wraps a route in authentication, authorization and its memory lease.
func (s *service) protect(route Route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requester, err := s.authenticate(r)
		if err != nil {
			s.challenge(w, r, err)
			return
		}
		if err := authorize(requester, route); err != nil {
			s.warnings.Warn("denied an HTTP request", "principal", requester.Principal, "host", requester.Host, "route", route.Pattern)
			WriteError(w, err)
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), requesterKey{}, requester))
		withMemoryLease(route.Handler, cmp.Or(route.MaxBodyBytes, defaultMaxBodyBytes), route.MemoryBytes).ServeHTTP(w, r)
	})
}

func authorize(requester Requester, route Route) error {
	const code = "CLUSTER_AUTHORIZATION_FAILED"
	n := requester.Node
	switch {
	case route.Needs != kmsg.ACLOperationUnknown && !n.AllowsOnCluster(requester.Principal, requester.Host, route.Needs):
		return Errorf(http.StatusForbidden, code, "%s needs %s on the cluster for this", requester.Principal, route.Needs)
	case route.GivesSecrets && needsLogin(n) && !n.Settings().DeniesByDefault() && !n.Accounts().IsAdministrator(requester.Principal):
		return Errorf(http.StatusForbidden, code, "%s is not an administrator: log in as one of super.users or, if that is not set, as the first user of --user", requester.Principal)
	}
	return nil
}

// serveUnmatched handles requests that match no route. It serves the console, or else a 404 or
// 405 in JSON, where the mux would send plain text.
func (s *service) serveUnmatched(mux *http.ServeMux, w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case len(allowed) > 0:
		refuseMethod(w, r, allowed)
	case s.Console != nil && isRead && !strings.HasPrefix(r.URL.Path, "/api/"):
		w.Header().Set("Cache-Control", "no-cache")
		s.Console.ServeHTTP(w, r)
	default:
		WriteError(w, Errorf(http.StatusNotFound, "NO_SUCH_ROUTE", "nothing is served at %.200q: /api/v1/openapi.json lists the routes", r.URL.Path))
	}
}

func refuseMethod(w http.ResponseWriter, r *http.Request, allowed []string) {
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	WriteError(w, Errorf(http.StatusMethodNotAllowed, "METHOD_NOT_ALLOWED", "this path takes %s, not %.20s", strings.Join(allowed, " or "), r.Method))
}
