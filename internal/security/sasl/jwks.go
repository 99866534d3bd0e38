package sasl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/minnow/minnow/internal/platform/textfile"
)

const (
	maxKeySetBytes = 1 << 20
	keySetTimeout  = 5 * time.Second
)

// KeySet is the public keys that sign tokens, read from a JWKS endpoint (KIP-768). It has
// no goroutine. A login reloads the keys if they are too old, or if its token names an
// unknown key.
type KeySet struct {
	location *url.URL
	// The keys are read again after maxAge, but never within minAge of an attempt.
	maxAge, minAge time.Duration
	logger         *slog.Logger

	current atomic.Pointer[keyList]
	// reloading is a lock that can be waited for with a context.
	reloading chan struct{}
}

type keyList struct {
	keys            []jose.JSONWebKey
	read, attempted time.Time
}

// NewKeySet reads the keys at an https, http or file URL.
func NewKeySet(ctx context.Context, location string, maxAge, minAge time.Duration, logger *slog.Logger) (*KeySet, error) {
	parsed, err := url.Parse(location)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	s := &KeySet{location: parsed, maxAge: maxAge, minAge: minAge, logger: logger, reloading: make(chan struct{}, 1)}
	keys, err := s.read(ctx)
	s.current.Store(&keyList{keys: keys, read: time.Now(), attempted: time.Now()})
	return s, err
}

// find returns the keys with an id, or all of them for a token that names none.
func (s *KeySet) find(ctx context.Context, id string) []jose.JSONWebKey {
	list := s.current.Load()
	if found := list.withID(id); len(found) > 0 && time.Since(list.read) < s.maxAge {
		return found
	}
	select {
	case s.reloading <- struct{}{}:
		defer func() { <-s.reloading }()
	case <-ctx.Done():
		return nil
	}
	list = s.current.Load()
	if time.Since(list.attempted) >= s.minAge {
		list = &keyList{keys: list.keys, read: list.read}
		// Ignore the login's cancellation, or an attacker could abort every reload and keep revoked keys valid.
		if keys, err := s.read(context.WithoutCancel(ctx)); err != nil {
			s.logger.Warn("cannot read the JWKS again, so its old keys stay in use", "error", err)
		} else {
			list.keys, list.read = keys, time.Now()
		}
		list.attempted = time.Now()
		s.current.Store(list)
	}
	return list.withID(id)
}

func (l *keyList) withID(id string) (found []jose.JSONWebKey) {
	for _, key := range l.keys {
		if id == "" || key.KeyID == id {
			found = append(found, key)
		}
	}
	return found
}

func (s *KeySet) read(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(ctx, keySetTimeout)
	defer cancel()
	body, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var set struct{ Keys []json.RawMessage }
	if err := json.NewDecoder(textfile.Decode(io.LimitReader(body, maxKeySetBytes))).Decode(&set); err != nil {
		return nil, fmt.Errorf("it is not a JWKS of at most %d bytes: %w", maxKeySetBytes, err)
	}
	for _, encoded := range set.Keys {
		// A set may also hold keys of other kinds, or for other uses.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it has no public key for signatures")
	}
	return keys, nil
}

func (s *KeySet) open(ctx context.Context) (io.ReadCloser, error) {
	if s.location.Scheme == "file" {
		return os.Open(s.location.Opaque + s.location.Path)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.location.String(), nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("its server answers with the status %d", response.StatusCode)
	}
	return response.Body, nil
}
