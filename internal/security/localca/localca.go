// Package localca is a small certificate authority in a directory, for trying out TLS.
//
// All its files are PEM. ca.pem is the authority's certificate and ca.key is its key. Every
// other file holds a key together with its certificate, a form that both Java and OpenSSL
// read. The package has no state.
package localca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The files, besides a NAME.pem for each client.
const (
	AuthorityFile = "ca.pem"
	BrokerFile    = "broker.pem"
	signerFile    = "ca.key"
)

// MaxDays is the lifetime of the authority, and so the longest lifetime of a certificate.
const MaxDays = 3650

// Request lists the certificates that a directory should have.
type Request struct {
	// Hosts are the broker's names and addresses, besides those of loopback.
	Hosts    []string
	Clients  []string
	Lifetime time.Duration
}

// File is one of a directory's files.
type File struct {
	Name  string
	IsNew bool
}

// Check refuses names that cannot be put in a certificate or a file's name.
func (r Request) Check() error {
	isName := regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`).MatchString
	for _, client := range r.Clients {
		if file := strings.ToLower(client) + ".pem"; !isName(client) || file == AuthorityFile || file == BrokerFile {
			return fmt.Errorf("%q cannot name a client: use up to 64 letters, digits, dots, dashes and underscores, and not ca or broker", client)
		}
	}
	isHost := regexp.MustCompile(`^(\*\.)?[A-Za-z0-9][A-Za-z0-9._-]{0,250}$`).MatchString
	for _, host := range r.Hosts {
		if !isHost(host) && net.ParseIP(host) == nil {
			return fmt.Errorf("%q is neither a host name nor an IP address", host)
		}
	}
	return nil
}

// Write creates the files that a directory lacks. The request must have passed Check.
func Write(directory string, request Request) ([]File, error) {
	authority, isNew, err := openAuthority(directory)
	if err != nil {
		return nil, err
	}
	files := []File{{AuthorityFile, isNew}, {signerFile, isNew}}
	for _, name := range append([]string{"broker"}, request.Clients...) {
		template := newTemplate(name, request.Lifetime)
		template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
		var hosts []string
		if name+".pem" == BrokerFile {
			hosts = append([]string{"localhost", "127.0.0.1", "::1"}, request.Hosts...)
			serveHosts(template, hosts)
		}
		path := filepath.Join(directory, name+".pem")
		existing, err := tls.LoadX509KeyPair(path, path)
		isNew = errors.Is(err, fs.ErrNotExist)
		if isNew {
			err = issue(template, &authority, path, path)
		} else if err == nil {
			err = checkExisting(existing.Leaf, authority.Leaf, hosts)
		}
		if err != nil {
			return files, fmt.Errorf("%s: %w", path, err)
		}
		files = append(files, File{name + ".pem", isNew})
	}
	return files, nil
}

func checkExisting(certificate, authority *x509.Certificate, hosts []string) error {
	lacks := func(host string) bool { return certificate.VerifyHostname(strings.Replace(host, "*", "any", 1)) != nil }
	if certificate.CheckSignatureFrom(authority) != nil || time.Now().After(certificate.NotAfter) || slices.ContainsFunc(hosts, lacks) {
		return errors.New("it has expired, is for other hosts or is from another authority: remove it to have it made again")
	}
	return nil
}

func openAuthority(directory string) (authority tls.Certificate, isNew bool, err error) {
	certificatePath, keyPath := filepath.Join(directory, AuthorityFile), filepath.Join(directory, signerFile)
	if _, err := os.Stat(certificatePath); errors.Is(err, fs.ErrNotExist) {
		template := newTemplate("Minnow local authority", MaxDays*24*time.Hour)
		template.IsCA, template.MaxPathLenZero, template.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
		if err := issue(template, nil, keyPath, certificatePath); err != nil {
			return authority, false, err
		}
		isNew = true
	}
	if authority, err = tls.LoadX509KeyPair(certificatePath, keyPath); err != nil {
		return authority, false, fmt.Errorf("cannot use the authority in %s: %w", directory, err)
	}
	return authority, isNew, nil
}

func newTemplate(name string, lifetime time.Duration) *x509.Certificate {
	const clockSkew = time.Hour
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(lifetime), BasicConstraintsValid: true,
	}
}

func serveHosts(template *x509.Certificate, hosts []string) {
	template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
}

// issue writes a new key and its certificate, which signs itself if authority is nil.
func issue(template *x509.Certificate, authority *tls.Certificate, keyPath, certificatePath string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certificateDER, certificateErr := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return err
	}
	keyText := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	certificateText := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})
	if keyPath == certificatePath {
		return create(keyPath, append(keyText, certificateText...), 0o600)
	}
	if err := create(keyPath, keyText, 0o600); err != nil {
		return err
	}
	return create(certificatePath, certificateText, 0o644)
}

// create never replaces a file, which may be somebody's only copy of a key.
func create(path string, data []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
