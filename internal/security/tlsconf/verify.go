package tlsconf

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
)

// AsksForCertificate reports whether clients may or must show a certificate.
func (s *Source) AsksForCertificate() bool { return s.base.ClientAuth != tls.NoClientCert }

// AcceptUnverified performs a server's handshake in which a client certificate is optional
// and is not checked. The caller must pass the chain to Verify before trusting it. This
// lets the HTTP port serve the clients of several listeners with different trust stores.
func (s *Source) AcceptUnverified(ctx context.Context, socket net.Conn, askForCertificate bool) (*tls.Conn, error) {
	server := s.base.Clone()
	server.Certificates, server.ClientAuth = s.reloadIfChanged().identity, tls.NoClientCert
	if askForCertificate {
		server.ClientAuth = tls.RequestClientCert
	}
	conn := tls.Server(socket, server)
	return conn, conn.HandshakeContext(ctx)
}

// Verify checks a client's chain as Accept would.
func (s *Source) Verify(chain []*x509.Certificate) error {
	trusted := s.reloadIfChanged().trusted
	if len(chain) == 0 || trusted == nil {
		return errors.New("the listener needs a client certificate")
	}
	options := x509.VerifyOptions{Roots: trusted, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("the client's certificate is not trusted: %w", err)
	}
	return nil
}

// VerifiedUser returns the name that a chain maps to, if it passes Verify.
func (s *Source) VerifiedUser(chain []*x509.Certificate) (string, error) {
	if err := s.Verify(chain); err != nil {
		return "", err
	}
	return s.userOf(chain[0])
}
