package httpapi

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

// contentSecurityPolicy allows only this server's scripts and styles, and forbids
// parsing a string as HTML (Trusted Types).
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func setProtectiveHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

// checkOrigin rejects requests that another site could have made a browser send: cross-origin
// requests, and those for an unknown host name. It also rejects plain HTTP on a TLS port.
func (s *Server) checkOrigin(r *http.Request) error {
	if isTLS, _ := connectionOf(r).security(); s.listener.tls != nil && !isTLS {
		return Errorf(http.StatusBadRequest, "TLS_REQUIRED", "this port needs TLS: use https://")
	}
	if name := hostName(r.Host); !s.hosts().allow(name) {
		return Errorf(http.StatusMisdirectedRequest, "HOST_NOT_ALLOWED", "this server does not answer to the name %.255q: add it to %s", name, config.HTTPHosts)
	}
	if isCrossOrigin(r) && !isConsoleNavigation(r) {
		return Errorf(http.StatusForbidden, "CROSS_ORIGIN", "a page of another origin may not use this server")
	}
	return nil
}

// isCrossOrigin prefers Sec-Fetch-Site, which is also right behind a proxy. Browsers omit
// that header over plain HTTP to other machines, so it falls back to Origin.
func isCrossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, r.Host))
}

// isConsoleNavigation reports whether somebody has followed a link to the console.
func isConsoleNavigation(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// hostNames lists the accepted values of the Host header. This prevents DNS rebinding, in which
// an attacker points their own name at this machine to make their page same-origin.
type hostNames []string

func hostNamesOf(settings *config.Settings) (names hostNames) {
	bound, _, _ := settings.HTTPAddress()
	machine, _ := os.Hostname()
	boundForRegistry, _, _ := settings.SchemaRegistryAddress()
	names = append(hostNames{"localhost", "*.localhost", bound, cmp.Or(boundForRegistry, bound), machine}, config.HTTPHosts.Get(settings)...)
	for _, l := range settings.Listeners() {
		names = append(names, l.Host, l.AdvertisedHost)
	}
	for i, name := range names {
		names[i] = hostName(name)
	}
	return names
}

func (h hostNames) allow(name string) bool {
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	return slices.ContainsFunc(h, func(allowed string) bool {
		suffix, isPattern := strings.CutPrefix(allowed, "*")
		return name == allowed || (isPattern && strings.HasSuffix(name, suffix))
	})
}

// hostName returns the name in a Host header, in the form in which names are compared.
func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}
