package httpapi

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/security/auth"
)

const (
	// sessionPrefix distinguishes a session's token from an identity provider's.
	sessionPrefix   = "minnow_"
	sessionLifetime = 12 * time.Hour
	// Past these limits the oldest session ends, the user's own first.
	maxSessions        = 4096
	maxSessionsPerUser = 64
)

// session describes the caller's identity and the available login methods.
type session struct {
	// Principal is null if the caller has yet to log in.
	Principal *string `json:"principal"`
	// LoginRequired is whether any client listener needs authentication.
	LoginRequired bool `json:"loginRequired"`
	// Methods has "password", "token" and "certificate", if a listener accepts them.
	Methods []string `json:"methods"`
	// Version is the release of Minnow. It is left out until the caller has logged in.
	Version string `json:"version,omitempty"`
	// Token comes with a login. It goes in the header "Authorization: Bearer TOKEN".
	Token string `json:"token,omitempty"`
	// ExpiresAt is when the token runs out.
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// login is a user and password, or else an identity provider's token.
type login struct {
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	Token    string `json:"token,omitempty"`
}

func (s *service) sessionOf(principal *string) session {
	n := s.node()
	described := session{Principal: principal, LoginRequired: needsLogin(n), Methods: []string{}}
	for method, accepts := range map[string]func(*auth.Authenticator) bool{
		"password": (*auth.Authenticator).AcceptsPasswords, "token": (*auth.Authenticator).AcceptsTokens, "certificate": (*auth.Authenticator).AcceptsCertificates,
	} {
		if slices.ContainsFunc(n.Authenticators(), accepts) {
			described.Methods = append(described.Methods, method)
		}
	}
	slices.Sort(described.Methods)
	if principal != nil {
		described.Version = s.Version
	}
	return described
}

func (s *service) describeSession(w http.ResponseWriter, r *http.Request) {
	var principal *string
	if requester, err := s.authenticate(r); err == nil {
		principal = &requester.Principal
	}
	WriteJSON(w, http.StatusOK, s.sessionOf(principal))
}

// logIn exchanges credentials for a token, so that a page need not keep a password. The token
// is not a cookie, because a browser would send a cookie to every other port of the host.
func (s *service) logIn(w http.ResponseWriter, r *http.Request) {
	var given login
	if err := ReadJSON(r, &given); err != nil {
		WriteError(w, err)
		return
	}
	if (given.User == "") == (given.Token == "") {
		WriteError(w, invalidf("a login has a user and a password, or else a token"))
		return
	}
	identity, err := s.identify(r, s.node(), auth.Credentials{User: given.User, Password: given.Password, Token: given.Token})
	if err != nil {
		w.Header().Set("WWW-Authenticate", `Bearer realm="Minnow"`)
		WriteError(w, errLoginFailed)
		return
	}
	if latest := time.Now().Add(sessionLifetime); identity.Expiry.IsZero() || identity.Expiry.After(latest) {
		identity.Expiry = latest
	}
	opened := s.sessionOf(&identity.Principal)
	opened.Token, opened.ExpiresAt = s.sessions.open(identity), identity.Expiry.UTC().Truncate(time.Second)
	WriteJSON(w, http.StatusOK, opened)
}

func (s *service) logOut(w http.ResponseWriter, r *http.Request) {
	s.sessions.close(bearerToken(r))
	w.WriteHeader(http.StatusNoContent)
}

// sessions holds the logins, oldest first. It keeps the hashes of their tokens, so
// that the duration of a lookup reveals nothing about a token.
type sessions struct {
	mu  sync.Mutex
	all []openSession
}

type openSession struct {
	tokenHash [sha256.Size]byte
	identity  auth.Identity
}

func (s *sessions) open(identity auth.Identity) (token string) {
	token, now := sessionPrefix+rand.Text(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(open openSession) bool { return now.After(open.identity.Expiry) })
	var own []int
	for i := range s.all {
		if s.all[i].identity.Principal == identity.Principal {
			own = append(own, i)
		}
	}
	if len(own) >= maxSessionsPerUser || len(s.all) >= maxSessions {
		oldest := append(own, 0)[0]
		s.all = slices.Delete(s.all, oldest, oldest+1)
	}
	s.all = append(s.all, openSession{sha256.Sum256([]byte(token)), identity})
	return token
}

func (s *sessions) find(token string, users auth.Directory) (auth.Identity, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all, hasToken(token)); i >= 0 && s.all[i].identity.IsValid(users) {
		return s.all[i].identity, true
	}
	return auth.Identity{}, false
}

func (s *sessions) close(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, hasToken(token))
}

func hasToken(token string) func(openSession) bool {
	hash := sha256.Sum256([]byte(token))
	return func(open openSession) bool { return open.tokenHash == hash }
}
