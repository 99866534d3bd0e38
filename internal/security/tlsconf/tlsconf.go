// Package tlsconf turns Kafka's ssl.* settings into TLS connections, like Kafka's
// SslFactory. It reads key stores and trust stores in PEM (KIP-651), PKCS12 and JKS, and
// reloads them when their files change. A Source is safe for concurrent use.
package tlsconf

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/security/principal"
)

// maxStoreBytes is ten times the size of a store with every public certificate authority.
const maxStoreBytes = 4 << 20

// Source is the TLS configuration of one listener, for both accepting and dialling connections.
type Source struct {
	settings *config.Settings
	logger   *slog.Logger
	base     *tls.Config
	rules    principal.CertificateRules

	reloading sync.Mutex
	current   atomic.Pointer[storeContent]
}

// storeContent is the content of the key store and the trust store.
type storeContent struct {
	// stamps identifies the versions of the files that were read.
	stamps   string
	identity []tls.Certificate
	// trusted is nil without a trust store.
	trusted *x509.CertPool
}

// New returns the Source for a listener's settings. If accepts is false the Source only
// dials, and needs no key.
func New(settings *config.Settings, accepts bool, logger *slog.Logger) (*Source, error) {
	s := &Source{settings: settings, logger: logger}
	loaded, err := s.load()
	if err != nil {
		return nil, err
	}
	s.current.Store(loaded)
	if s.rules, err = principal.ParseCertificateRules(config.SSLPrincipalMappingRules.Get(settings)); err != nil {
		return nil, err
	}
	if s.base, err = baseConfig(settings); err != nil {
		return nil, err
	}
	switch {
	case accepts && loaded.identity == nil:
		return nil, fmt.Errorf("TLS needs a key: set %s, or make one with `minnow certs`", config.SSLKeystoreLocation)
	case accepts && s.base.ClientAuth != tls.NoClientCert && loaded.trusted == nil:
		return nil, fmt.Errorf("%s needs %s, or any public authority could vouch for a client", config.SSLClientAuth, config.SSLTruststoreLocation)
	}
	return s, nil
}

func baseConfig(settings *config.Settings) (*tls.Config, error) {
	base := &tls.Config{
		MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13,
		// A resumed session would outlive a change of the trust store.
		SessionTicketsDisabled: true,
		ClientAuth: map[string]tls.ClientAuthType{
			"required": tls.RequireAndVerifyClientCert, "requested": tls.VerifyClientCertIfGiven,
		}[config.SSLClientAuth.Get(settings)],
	}
	versions := config.SSLEnabledProtocols.Get(settings)
	allows12, allows13 := len(versions) == 0 || slices.Contains(versions, "TLSv1.2"), len(versions) == 0 || slices.Contains(versions, "TLSv1.3")
	if names := config.SSLCipherSuites.Get(settings); len(names) > 0 {
		var modern []uint16
		for _, name := range names {
			i := slices.IndexFunc(tls.CipherSuites(), func(suite *tls.CipherSuite) bool { return suite.Name == name })
			if i < 0 {
				return nil, fmt.Errorf("%s has %q, which is not a secure cipher suite that Minnow has", config.SSLCipherSuites, name)
			}
			if suite := tls.CipherSuites()[i]; slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
				modern = append(modern, suite.ID)
			} else {
				base.CipherSuites = append(base.CipherSuites, suite.ID)
			}
		}
		allows12, allows13 = allows12 && len(base.CipherSuites) > 0, allows13 && len(modern) > 0
		// Go does not let us choose TLS 1.3 suites, so check the suite after the handshake.
		base.VerifyConnection = func(state tls.ConnectionState) error {
			if state.Version == tls.VersionTLS13 && !slices.Contains(modern, state.CipherSuite) {
				return fmt.Errorf("the handshake chose %s, which %s leaves out", tls.CipherSuiteName(state.CipherSuite), config.SSLCipherSuites)
			}
			return nil
		}
	}
	switch {
	case !allows12 && !allows13:
		return nil, fmt.Errorf("none of %s belongs to one of %s", config.SSLCipherSuites, config.SSLEnabledProtocols)
	case !allows12:
		base.MinVersion = tls.VersionTLS13
	case !allows13:
		base.MaxVersion = tls.VersionTLS12
	}
	return base, nil
}

// stamps returns the sizes and modification times of the stores' files, to detect a change.
func (s *Source) stamps() (stamps string) {
	for _, key := range []config.String{config.SSLKeystoreLocation, config.SSLTruststoreLocation} {
		if file, err := os.Stat(key.Get(s.settings)); err == nil {
			stamps += fmt.Sprintln(file.Size(), file.ModTime().UnixNano())
		}
	}
	return stamps
}

func (s *Source) load() (*storeContent, error) {
	loaded, settings := &storeContent{stamps: s.stamps()}, s.settings
	inline := config.SSLKeystoreKey.Get(settings) + config.SSLKeystoreCertificateChain.Get(settings)
	err := s.readStore(config.SSLKeystoreLocation, config.SSLKeystoreKey, inline, config.SSLKeystorePassword, func(keys store) error {
		identity, err := keys.identity()
		loaded.identity = []tls.Certificate{identity}
		return err
	})
	if err != nil {
		return nil, err
	}
	inline = config.SSLTruststoreCertificates.Get(settings)
	return loaded, s.readStore(config.SSLTruststoreLocation, config.SSLTruststoreCertificates, inline, config.SSLTruststorePassword, func(trust store) (err error) {
		loaded.trusted, err = trust.pool()
		return err
	})
}

// readStore parses the store that is configured, either as a file at location or as inline
// text, and passes it to use. It does nothing if neither is set.
func (s *Source) readStore(location, inlineKey config.String, inline string, password config.String, use func(store) error) error {
	path, data, name := location.Get(s.settings), []byte(inline), string(inlineKey)
	var err error
	switch {
	case path == "" && inline == "":
		return nil
	case path != "" && inline != "":
		return fmt.Errorf("both %s and %s are set: remove one", location, inlineKey)
	case path != "":
		name = fmt.Sprintf("%s %q", location, path)
		data, err = textfile.Read(path, maxStoreBytes) // A binary store passes through unchanged.
	}
	var parsed store
	if err == nil {
		parsed, err = parseStore(data, password.Get(s.settings), config.SSLKeyPassword.Get(s.settings), location == config.SSLKeystoreLocation)
	}
	if err == nil {
		err = use(parsed)
	}
	if err != nil {
		return fmt.Errorf("cannot use %s: %w", name, err)
	}
	return nil
}

// reloadIfChanged returns the stores' content, and reloads them first if their files have changed. If
// a store cannot be read, for example while it is being written, the old content stays in
// use.
func (s *Source) reloadIfChanged() *storeContent {
	current, stamps := s.current.Load(), s.stamps()
	if stamps == current.stamps {
		return current
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	current = s.current.Load()
	if stamps == current.stamps {
		return current
	}
	loaded, err := s.load()
	if err != nil {
		s.logger.Error("a TLS store has changed, but the old one stays in use", "error", err)
		loaded = &storeContent{stamps: stamps, identity: current.identity, trusted: current.trusted}
	} else {
		s.logger.Info("read the TLS stores again")
	}
	s.current.Store(loaded)
	return loaded
}

// RequiresCertificate reports whether every client must present a certificate.
func (s *Source) RequiresCertificate() bool {
	return s.base.ClientAuth == tls.RequireAndVerifyClientCert
}

// Accept performs a server's handshake.
func (s *Source) Accept(ctx context.Context, socket net.Conn) (*tls.Conn, error) {
	loaded, server := s.reloadIfChanged(), s.base.Clone()
	server.Certificates, server.ClientCAs = loaded.identity, loaded.trusted
	conn := tls.Server(socket, server)
	err := conn.HandshakeContext(ctx)
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return nil, errors.New("the client speaks plaintext, but the listener needs TLS")
	}
	// Go reports a TLS alert as a network error, which would look like an ordinary disconnect.
	if alert, ok := errors.AsType[*net.OpError](err); ok && (alert.Op == "remote error" || alert.Op == "local error") {
		return nil, fmt.Errorf("the client may not trust the broker's certificate (%s)", alert.Error())
	}
	return conn, err
}

// Connect performs a client's handshake with the node at host.
func (s *Source) Connect(ctx context.Context, socket net.Conn, host string) (*tls.Conn, error) {
	client := s.ClientConfig()
	client.ServerName = host
	conn := tls.Client(socket, client)
	return conn, conn.HandshakeContext(ctx)
}

// ClientConfig returns the configuration for dialling, with the stores' current content and
// no ServerName.
func (s *Source) ClientConfig() *tls.Config {
	loaded, client := s.reloadIfChanged(), s.base.Clone()
	client.Certificates, client.RootCAs = loaded.identity, loaded.trusted
	client.GetClientCertificate = loaded.certificateFor
	if config.SSLProtocol.Get(s.settings) == "TLSv1.2" {
		client.MaxVersion = tls.VersionTLS12
	}
	if config.SSLEndpointIdentificationAlgorithm.Get(s.settings) == "" {
		// Go checks the chain and the name together, so the chain alone is checked here.
		client.InsecureSkipVerify = true
		client.VerifyPeerCertificate = func(chain [][]byte, _ [][]*x509.Certificate) error { return verifyChain(chain, loaded.trusted) }
	}
	return client
}

// certificateFor returns the client certificate to present, if the server accepts its
// issuer or the certificate itself. Go checks only the issuer, and so would present nothing
// to a node that uses its key store as its trust store.
func (c *storeContent) certificateFor(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	for _, identity := range c.identity {
		isItself := func(subject []byte) bool { return bytes.Equal(subject, identity.Leaf.RawSubject) }
		if request.SupportsCertificate(&identity) == nil || slices.ContainsFunc(request.AcceptableCAs, isItself) {
			return &identity, nil
		}
	}
	return new(tls.Certificate), nil
}

func verifyChain(chain [][]byte, trusted *x509.CertPool) error {
	var presented store
	for _, der := range chain {
		if err := presented.add(der); err != nil {
			return err
		}
	}
	intermediates, err := presented.pool()
	if err == nil {
		_, err = presented.certificates[0].Verify(x509.VerifyOptions{Roots: trusted, Intermediates: intermediates})
	}
	return err
}

// User returns the name that a client's certificate maps to, or "" if it showed none.
func (s *Source) User(conn *tls.Conn) (string, error) {
	chain := conn.ConnectionState().PeerCertificates
	if len(chain) == 0 {
		return "", nil
	}
	return s.userOf(chain[0])
}

func (s *Source) userOf(certificate *x509.Certificate) (string, error) {
	subject := principal.DistinguishedName(certificate.RawSubject)
	if user := s.rules.User(subject); user != "" {
		return user, nil
	}
	return "", fmt.Errorf("none of %s matches the certificate's subject, %q", config.SSLPrincipalMappingRules, cmp.Or(subject, "(empty)"))
}
