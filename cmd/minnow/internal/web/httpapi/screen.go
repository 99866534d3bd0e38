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

// contentSecurityPolicy lets a page run only what this server sent as a script, and
// never turn a string into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func setProtectiveHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

// screen refuses what a web page from elsewhere could have made a browser send.
func (s *Server) screen(r *http.Request) error {
	if isTLS, _ := connectionOf(r).security(); s.listener.tls != nil && !isTLS {
		return Errorf(http.StatusBadRequest, "TLS_REQUIRED", "this port needs TLS: use https://")
	}
	if name := hostName(r.Host); !s.hosts().allow(name) {
		return Errorf(http.StatusMisdirectedRequest, "HOST_NOT_ALLOWED", "this server does not answer to the name %.255q: add it to %s", name, config.HTTPHosts)
	}
	if isFromElsewhere(r) && !opensTheConsole(r) {
		return Errorf(http.StatusForbidden, "CROSS_ORIGIN", "a page of another origin may not use this server")
	}
	return nil
}

// isFromElsewhere believes the browser's own verdict first, which holds behind a
// proxy too. Browsers give none over plain HTTP, except to this machine.
func isFromElsewhere(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || !strings.EqualFold(parsed.Host, r.Host))
}

// opensTheConsole reports whether somebody has followed a link to the console.
func opensTheConsole(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// hostNames are the names that the server answers to. Whoever owns another name can
// point it at this machine, and so make their page one of the same origin.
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
