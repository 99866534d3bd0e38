// Package admin operates a cluster through the Kafka protocol: topics, records, groups, ACLs,
// users, transactions, schemas and brokers. The commands and the HTTP API are thin layers over it, and
// their JSON is its result types. It works against Apache Kafka too, apart from the reports that only
// Minnow has.
//
// A list in a result is sorted and never nil. A figure that the caller may not see, or that no
// broker could give, is nil and never zero. Every error is an *Error or a context's error, and
// mentions no command-line flag, because the HTTP API shows it too.
//
// A Client is safe for concurrent use.
package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/protocol"
)

// DefaultTimeout is how long a Client retries one request, unless it is given kgo.RetryTimeout.
const DefaultTimeout = 10 * time.Second

// Client is a connection to a cluster.
type Client struct {
	kafka       *kgo.Client
	admin       *kadm.Client
	timeout     time.Duration
	dials       *dialWatcher
	connections *connectionSet
	// memory is nil unless LimitMemory has been called.
	memory   *MemoryLimits
	registry Registry
}

// New returns a Client, which connects on first use.
func New(opts ...kgo.Opt) (*Client, error) {
	dials := new(dialWatcher)
	opts = slices.Concat([]kgo.Opt{
		kgo.ClientID(protocol.CommandClientID),
		kgo.DisableClientMetrics(),
		kgo.RetryTimeout(DefaultTimeout),
		// A user often looks for a change that was made a moment ago.
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(minRetryDelay<<min(tries, 8), maxRetryDelay) }),
		kgo.WithHooks(dials),
	}, opts)
	// Only a client can tell which dialer the options amount to. That dialer includes TLS.
	unused, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	dial, _ := unused.OptValue(kgo.Dialer).(dialFunc)
	unused.Close()
	connections := &connectionSet{open: make(map[*connection]bool)}
	kafka, err := kgo.NewClient(append(opts, kgo.DialTLSConfig(nil), kgo.Dialer(connections.track(dial)))...)
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	c := &Client{kafka: kafka, admin: kadm.NewClient(kafka), timeout: DefaultTimeout, dials: dials, connections: connections}
	if timeoutOf, ok := kafka.OptValue(kgo.RetryTimeoutFn).(func(int16) time.Duration); ok {
		c.timeout = timeoutOf(kmsg.Metadata.Int16())
	}
	c.registry.Client = registry.NewClient(brokerBackend{c}, registry.LimitsFor(0))
	c.admin.SetTimeoutMillis(c.timeoutMillis())
	return c, nil
}

// Close ends the connections.
func (c *Client) Close() { c.kafka.Close() }

// Ping returns nil once a broker has accepted the connection and the login. It
// tries each bootstrap address once, so a wrong one is reported at once.
func (c *Client) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// The library ignores the context while it opens a connection, so this runs in a goroutine. Close ends it.
	answered := make(chan error, 1)
	go func() { answered <- c.kafka.Ping(ctx) }()
	select {
	case err := <-answered:
		return c.Explain(err)
	case <-ctx.Done():
		return c.Explain(ctx.Err())
	}
}

// newKafkaClient returns another client for the same cluster. It is for work that needs different
// options, or that would block the shared connections.
func (c *Client) newKafkaClient(opts ...kgo.Opt) (*kgo.Client, error) {
	kafka, err := kgo.NewClient(slices.Concat(c.kafka.Opts(), opts)...)
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	return kafka, nil
}

func (c *Client) timeoutMillis() int32 { return int32(min(c.timeout, time.Hour).Milliseconds()) }

const minRetryDelay, maxRetryDelay = 10 * time.Millisecond, 500 * time.Millisecond

func newBackoff() *backoff.Backoff { return &backoff.Backoff{Min: minRetryDelay, Max: maxRetryDelay} }

// retry repeats an attempt for as long as it fails with Unavailable, up to the Client's timeout.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	defer c.watchForFencing(ctx)()
	deadline := time.Now().Add(c.timeout)
	for delays := newBackoff(); ; {
		err := attempt()
		if KindOf(err) != Unavailable || time.Now().After(deadline) {
			return err
		}
		if waitErr := delays.Wait(ctx); errors.Is(waitErr, context.Canceled) {
			return waitErr
		} else if waitErr != nil {
			return err
		}
	}
}

// awaitChange polls until isVisible returns true. The controller acknowledges a change before the
// brokers have applied it, so without this the caller's next request might not see it. A timeout is
// not an error, since the change has been made.
func (c *Client) awaitChange(ctx context.Context, isVisible func() bool) {
	deadline := time.Now().Add(c.timeout)
	for delays := newBackoff(); !isVisible(); {
		if time.Now().After(deadline) || delays.Wait(ctx) != nil {
			return
		}
	}
}

// withShortTimeout limits the requests for figures that a result can do without.
func (c *Client) withShortTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.timeout/2)
}

func stringOf(pointer *string) string {
	if pointer == nil {
		return ""
	}
	return *pointer
}

// nonNil returns a copy that is never nil, so that it is [] and not null in JSON.
func nonNil[T any](items []T) []T { return append([]T{}, items...) }
