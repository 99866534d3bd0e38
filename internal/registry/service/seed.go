package service

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/protocol/errcode"
)

// CheckSeed tries a seed's schemas and records on an empty registry in memory, so that a mistake is
// found before anything is stored. It returns the seed with its records encoded.
func CheckSeed(ctx context.Context, initial *seed.Seed, settings *config.Settings) (*seed.Seed, error) {
	limits := LimitsOf(settings)
	return applySeed(ctx, registry.NewClient(&dryRunBackend{limits: limits}, limits), initial)
}

// CheckSeed implements node.SchemaRegistry.
func (s *Service) CheckSeed(ctx context.Context, initial *seed.Seed) (*seed.Seed, error) {
	return CheckSeed(ctx, initial, s.node.Settings())
}

// ApplySeed implements node.SchemaRegistry.
func (s *Service) ApplySeed(ctx context.Context, initial *seed.Seed) (*seed.Seed, error) {
	encoded, err := applySeed(ctx, s.client, initial)
	if code := registry.CodeOf(err); code == registry.TimedOut || code == registry.ForwardingFailed {
		return nil, errcode.New(errcode.RequestTimedOut, "%v", err)
	}
	return encoded, err
}

func applySeed(ctx context.Context, client *registry.Client, initial *seed.Seed) (*seed.Seed, error) {
	versions := make([]int32, len(initial.Schemas))
	for i, wanted := range initial.Schemas {
		definition := registry.Definition{Type: schema.Type(wanted.Type), Text: wanted.Text}
		for _, reference := range wanted.References {
			definition.References = append(definition.References,
				registry.Reference{Name: reference.Name, Subject: initial.Schemas[reference.Schema].Subject, Version: versions[reference.Schema]})
		}
		version, err := registerOnce(ctx, client, wanted, definition)
		if err != nil {
			return nil, fmt.Errorf("the seed file %q, line %d: %w", initial.Path, wanted.Line, err)
		}
		versions[i] = version.Version
	}
	encoded, err := initial.Encode(func(e seed.Encoding) (seed.Encoder, error) {
		return client.NewEncoder(ctx, registry.Encoding{
			Subject: initial.Schemas[e.Schema].Subject, Version: versions[e.Schema], Message: e.Message, Header: e.Header, IsKey: e.IsKey,
		})
	})
	if err != nil {
		return nil, fmt.Errorf("the seed file %q, %w", initial.Path, err)
	}
	return encoded, nil
}

// registerOnce changes nothing if the subject has the schema, even as a soft-deleted version. A restart
// must not make an old version the latest again, or undo a change of the compatibility level.
func registerOnce(ctx context.Context, client *registry.Client, wanted seed.Schema, definition registry.Definition) (*registry.Version, error) {
	subject, existing := url.PathEscape(wanted.Subject), new(registry.Version)
	err := client.Call(ctx, http.MethodPost, "/subjects/"+subject, url.Values{"deleted": {"true"}}, definition, existing)
	if err == nil || registry.CodeOf(err).Status() >= http.StatusInternalServerError {
		return existing, err
	}
	if wanted.Compatibility != "" {
		if err := client.Call(ctx, http.MethodPut, "/config/"+subject, nil, map[string]string{"compatibility": wanted.Compatibility}, nil); err != nil {
			return nil, err
		}
	}
	return client.Register(ctx, wanted.Subject, definition)
}

// dryRunBackend is a registry in memory. It also acts as its own journal, and discards the records.
type dryRunBackend struct {
	limits registry.Limits
	store  *registry.Store
	end    int64
}

func (s *dryRunBackend) Do(ctx context.Context, request registry.Request) registry.Response {
	if s.store == nil {
		s.store = registry.NewStore(s, registry.Options{Limits: s.limits})
	}
	response, err := s.store.Serve(ctx, request)
	if err != nil {
		return registry.ErrorResponse(err)
	}
	return response
}

func (s *dryRunBackend) Replay(func(coord.Record) error) (int64, error) { return s.end, nil }
func (s *dryRunBackend) Await(_ int64, done func(error))                { done(nil) }

func (s *dryRunBackend) Append(records []coord.Record, _ time.Time) (int64, error) {
	s.end += int64(len(records))
	return s.end, nil
}
