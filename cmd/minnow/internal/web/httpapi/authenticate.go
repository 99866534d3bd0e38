package httpapi

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/security/auth"
)

// Requester is the authenticated sender of a request.
type Requester struct {
	// Principal has the form that ACLs use, such as "User:alice", and Host is an IP address.
	Principal, Host string
	// Node is the node that authenticated the request. It is a stopped node only if none is running.
	Node *node.Node
	// isStillValid reports whether the credentials are still valid. A long-running request checks it repeatedly.
	isStillValid func() bool
}

type requesterKey struct{}

// RequesterOf returns the sender of a request that a Route's handler was given.
func RequesterOf(r *http.Request) Requester {
	requester, _ := r.Context().Value(requesterKey{}).(Requester)
	return requester
}

// These errors deliberately do not reveal what was wrong with the credentials.
var (
	errLoginNeeded  = Errorf(http.StatusUnauthorized, "LOGIN_REQUIRED", "this broker needs a login: send a user and password, a bearer token or a client certificate, as its listeners take them")
	errLoginFailed  = Errorf(http.StatusUnauthorized, "LOGIN_FAILED", "the credentials are not valid")
	errSessionEnded = Errorf(http.StatusUnauthorized, "LOGIN_REQUIRED", "the session has ended: log in again")
)

const tlsAdvice = "give the broker a key and set minnow.http.tls=on, or set minnow.http.tls=off if the network or a proxy protects it"

var errLoginNeedsTLS = Errorf(http.StatusBadRequest, "TLS_REQUIRED", "a login from another machine needs TLS: %s", tlsAdvice)

// wouldExposeLogin reports whether a caller at an IP address would have to send its
// credentials over a network in the clear, although the settings do not allow that.
// Such a caller gets neither a challenge nor the console's login form.
func (s *service) wouldExposeLogin(host string) bool {
	address, _ := netip.ParseAddr(host)
	return s.listener.tls == nil && !address.IsLoopback() && config.HTTPTLS.Get(s.settings) != config.HTTPOff && needsLogin(s.node())
}

func needsLogin(n *node.Node) bool {
	return slices.ContainsFunc(n.Authenticators(), (*auth.Authenticator).Authenticates)
}

func (s *service) authenticate(r *http.Request) (Requester, error) {
	requester := Requester{Principal: auth.Anonymous, Host: connectionOf(r).host, Node: s.node(), isStillValid: func() bool { return true }}
	token := bearerToken(r)
	if strings.HasPrefix(token, sessionPrefix) {
		find := func() (auth.Identity, bool) { return s.sessions.find(token, s.node().Users()) }
		identity, found := find()
		if !found && needsLogin(requester.Node) {
			return requester, errSessionEnded
		}
		if found {
			requester.Principal, requester.isStillValid = identity.Principal, func() bool { _, found := find(); return found }
		}
		return requester, nil
	}

	user, password, _ := r.BasicAuth()
	identity, err := s.identify(r, requester.Node, auth.Credentials{User: user, Password: password, Token: token})
	if err == nil {
		requester.Principal, requester.isStillValid = identity.Principal, func() bool { return identity.IsValid(s.node().Users()) }
	} else if errors.Is(err, errLoginNeeded) && !needsLogin(requester.Node) {
		return requester, nil
	}
	return requester, err
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// identify authenticates the request against each listener's mechanisms. Passwords and tokens
// are tried before certificates, because a browser may send a certificate on its own.
func (s *service) identify(r *http.Request, n *node.Node, credentials auth.Credentials) (auth.Identity, error) {
	replyAt := time.Now().Add(config.ConnectionFailedAuthenticationDelayMs.Duration(n.Settings()))
	credentials.Host = connectionOf(r).host
	_, credentials.Chain = connectionOf(r).security()
	var failure error
	for _, byCertificate := range []bool{false, true} {
		for _, gate := range n.Authenticators() {
			if gate.AcceptsCertificates() != byCertificate {
				continue
			}
			identity, err := gate.Identify(r.Context(), credentials)
			if err == nil {
				observeLogin(r, n, func(observed *monitor.Connection) { observed.Authenticated(identity.Principal) })
				return identity, nil
			}
			if !errors.Is(err, auth.ErrNoCredentials) {
				failure = err
			}
		}
		if failure != nil {
			s.warnings.Warn("refused an HTTP login", "client", r.RemoteAddr, "reason", failure)
			observeLogin(r, n, func(observed *monitor.Connection) {
				observed.FailedLogin(auth.WrongPasswordPrincipal(failure), failure.Error())
			})
			// The fixed delay slows down guessing, and hides which step of the check failed.
			_ = backoff.Sleep(r.Context(), time.Until(replyAt))
			return auth.Identity{}, errLoginFailed
		}
	}
	return auth.Identity{}, errLoginNeeded
}

// observeLogin reports an HTTP login to the monitor, in the same way as a login on a Kafka listener.
func observeLogin(r *http.Request, n *node.Node, observe func(*monitor.Connection)) {
	if n.IsBroker() {
		observed := n.Recorder().Connect(monitor.State{
			Client: monitor.Client{Host: connectionOf(r).host}, Role: monitor.Console, Address: r.RemoteAddr, Listener: "HTTP",
		})
		observe(observed)
		observed.Close()
	}
}

// challenge rejects a request, and lists the authentication schemes. The console's requests get no
// Basic challenge, because the browser would open its own login dialog.
func (s *service) challenge(w http.ResponseWriter, r *http.Request, err error) {
	s.offerLogins(w, r)
	WriteError(w, err)
}

func (s *service) offerLogins(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Requested-With") == "" && slices.ContainsFunc(s.node().Authenticators(), (*auth.Authenticator).AcceptsPasswords) {
		w.Header().Add("WWW-Authenticate", `Basic realm="Minnow", charset="UTF-8"`)
	}
	w.Header().Add("WWW-Authenticate", `Bearer realm="Minnow"`)
}
