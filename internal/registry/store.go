package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/errcode"
)

// After these errors the caller may retry, at this Store or at that of the next leader.
var (
	// ErrNotApplied means that a request has changed nothing.
	ErrNotApplied = errors.New("the schema registry cannot take the request now")
	// ErrOutcomeUnknown means that a request's records were written, and may or may not be committed.
	ErrOutcomeUnknown = errors.New("the schema registry could not confirm the change, which may yet take effect")
	// ErrNoJournal means that a request would change a Store that has no journal.
	ErrNoJournal = errors.New("the schema registry has no log yet")
)

// Options describes a Store.
type Options struct {
	Limits Limits
	// Authorize is nil if every sender may do everything.
	Authorize Authorizer
	// ClusterID and Release are for the routes under /v1/metadata.
	ClusterID, Release string
	// Clock stamps versions and records. If it is nil, the wall clock is used.
	Clock *dataclock.Clock
	// Logger may be nil.
	Logger *slog.Logger
}

// Store is the registry on one journal, for one leader epoch. It replays the journal when the first
// request arrives, and has no goroutine.
//
// It does not use package coord's runtime, which runs one step at a time: checking a large schema
// would then hold up every look-up, and the handover of the partition.
type Store struct {
	options Options
	journal coord.Journal
	parser  parser
	commits commitWaits

	// writeLock is held while the journal is replayed, and by any request that parses a schema or may
	// write. Only its holder changes the state, so the holder can read the state without mu.
	writeLock chan struct{}

	// mu is held for writing only while records are applied.
	mu sync.RWMutex
	// state is nil before a load, and after a failure that may have left it inconsistent with the journal.
	state *state
	// end is the offset after the last record that was applied to state.
	end int64
}

// NewStore returns the Store of a journal. With a nil journal it stays empty.
func NewStore(journal coord.Journal, options Options) *Store {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Store{options: options, journal: journal, writeLock: make(chan struct{}, 1)}
	if journal == nil {
		s.state = newState()
	}
	return s
}

// Serve answers a request, once every record that the answer depends on is committed. An error of the
// REST API is returned as a Response. A Go error is, or wraps, ErrNotApplied, ErrOutcomeUnknown or
// ErrNoJournal.
func (s *Store) Serve(ctx context.Context, request Request) (Response, error) {
	c := &call{ctx: ctx, options: &s.options, parser: &s.parser, request: request}
	var err error
	if c.match, err = findRoute(request.Method, request.Path); err != nil {
		return ErrorResponse(err), nil
	}
	if c.query, err = url.ParseQuery(request.Query); err != nil {
		return ErrorResponse(Errorf(BadRequest, "the query is not valid: %v", err)), nil
	}
	if journal, ok := s.journal.(coord.CutOffJournal); ok && journal.IsCutOff() {
		return Response{}, fmt.Errorf("%w: this broker is cut off from the others", ErrNotApplied)
	}
	response, end, isAnswered := s.tryRead(c)
	if !isAnswered {
		if response, end, err = s.runExclusively(c); err != nil {
			return Response{}, err
		}
	}
	if err := s.awaitCommit(ctx, end); err != nil && len(c.records) > 0 {
		return Response{}, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	} else if err != nil {
		return Response{}, fmt.Errorf("%w: %w", ErrNotApplied, err)
	}
	return response, nil
}

// tryRead answers a read-only request under the read lock, so such requests run concurrently.
func (s *Store) tryRead(c *call) (response Response, end int64, isAnswered bool) {
	// The parameter "format" requires parsing the schema. Doing that here would block a writer on mu, and
	// all readers behind it.
	if c.method != http.MethodGet || c.query.Get("format") != "" {
		return response, 0, false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.state == nil {
		return response, 0, false
	}
	return s.run(c), s.end, true
}

// runExclusively runs a request alone and writes its records. It returns the offset that must be committed.
func (s *Store) runExclusively(c *call) (response Response, end int64, err error) {
	select {
	case s.writeLock <- struct{}{}:
		defer func() { <-s.writeLock }()
	case <-c.ctx.Done():
		return response, 0, fmt.Errorf("%w: it is busy with other requests", ErrNotApplied)
	}
	if s.state == nil {
		if err := s.load(); err != nil {
			return response, 0, fmt.Errorf("%w: loading its log: %w", ErrNotApplied, err)
		}
	}
	response = s.run(c)
	if len(c.records) > 0 {
		err = s.write(c.records, c.now)
	}
	if errcode.Of(err) == errcode.MessageTooLarge {
		return ErrorResponse(Errorf(SchemaTooLarge, "the change is too large to store: %v", err)), 0, nil
	}
	return response, s.end, err
}

// run runs a request's route. It leaves records in c only if the route succeeds.
func (s *Store) run(c *call) Response {
	c.state, c.now = s.state, s.options.Clock.Now()
	reply, err := c.run(c)
	if err != nil {
		c.records = nil
		return ErrorResponse(err)
	}
	switch reply := reply.(type) {
	case nil:
		return Response{Status: http.StatusNoContent}
	case schemaText:
		return Response{Status: http.StatusOK, Body: []byte(reply)}
	case json.RawMessage:
		return Response{Status: http.StatusOK, Body: reply}
	}
	return Response{Status: http.StatusOK, Body: encodeJSON(reply)}
}

func (s *Store) load() error {
	loaded := newState()
	end, err := s.journal.Replay(loaded.apply)
	if err != nil {
		return err
	}
	if count := loaded.dropIncomplete(); count > 0 {
		s.options.Logger.Error("the schema registry's log lacks records, so some schemas are lost; their ids will not be used again", "schemas", count)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.end = loaded, end
	return nil
}

// write appends records as one batch, and applies them.
func (s *Store) write(records []coord.Record, now time.Time) error {
	if s.journal == nil {
		return ErrNoJournal
	}
	end, err := s.journal.Append(records, now)
	if _, isRefusal := errors.AsType[*errcode.Error](err); isRefusal {
		return fmt.Errorf("%w: %w", ErrNotApplied, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(records) && err == nil; i++ {
		err = s.state.apply(records[i])
	}
	if err != nil {
		s.state = nil
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	s.end = end
	return nil
}

func (s *Store) awaitCommit(ctx context.Context, end int64) error {
	if s.journal == nil {
		return nil
	}
	return s.commits.await(ctx, s.journal, end)
}

// commitWaits lets all requests that wait for the same offset share one call of Journal.Await. That
// call cannot be cancelled, so one call for each request would use ever more memory while nothing
// commits.
type commitWaits struct {
	mu     sync.Mutex
	latest *commitWait
}

type commitWait struct {
	end  int64
	done chan struct{}
	// err is set before done is closed.
	err error
}

func (w *commitWaits) await(ctx context.Context, journal coord.Journal, end int64) error {
	w.mu.Lock()
	wait := w.latest
	isNew := wait == nil || wait.end < end
	if isNew {
		wait = &commitWait{end: end, done: make(chan struct{})}
		w.latest = wait
	}
	w.mu.Unlock()
	if isNew {
		journal.Await(end, func(err error) {
			wait.err = err
			close(wait.done)
		})
	}
	select {
	case <-wait.done:
		return wait.err
	case <-ctx.Done():
		return errors.New("its log is not being committed")
	}
}
