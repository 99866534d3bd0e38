// Package admin operates a cluster as any Kafka client could: topics, records,
// groups, ACLs, users, transactions and brokers. The command line and the HTTP
// API are both thin layers over it, and its result types are their JSON.
//
// A list in a result is sorted and never nil. A figure that the caller may not
// see, or that no broker could give, is nil rather than zero. Times are Unix
// milliseconds. Every error is an *Error or the context's, and names no flag.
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

	"github.com/minnow/minnow/protocol"
)

// DefaultTimeout is how long a Client goes on trying one request, unless it is
// given kgo.RetryTimeout.
const DefaultTimeout = 10 * time.Second

// Client is a connection to a cluster.
type Client struct {
	kafka   *kgo.Client
	admin   *kadm.Client
	timeout time.Duration
	dials   *dialWatcher
	// memory is nil unless LimitMemory has been called.
	memory *MemoryLimits
}

// New returns a Client, which connects on first use.
func New(opts ...kgo.Opt) (*Client, error) {
	dials := new(dialWatcher)
	kafka, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.ClientID(protocol.CommandClientID),
		kgo.DisableClientMetrics(),
		kgo.RetryTimeout(DefaultTimeout),
		// Somebody is waiting, often for a change that was made a moment ago.
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(backoff),
		kgo.WithHooks(dials),
	}, opts)...)
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	c := &Client{kafka: kafka, admin: kadm.NewClient(kafka), timeout: DefaultTimeout, dials: dials}
	if timeoutOf, ok := kafka.OptValue(kgo.RetryTimeoutFn).(func(int16) time.Duration); ok {
		c.timeout = timeoutOf(kmsg.Metadata.Int16())
	}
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
	// A connection that is being opened does not heed the context. Close ends it.
	answered := make(chan error, 1)
	go func() { answered <- c.kafka.Ping(ctx) }()
	select {
	case err := <-answered:
		return c.Explain(err)
	case <-ctx.Done():
		return c.Explain(ctx.Err())
	}
}

// sibling returns another client of the same cluster, for work that needs options
// of its own or would hold up the shared connections.
func (c *Client) sibling(opts ...kgo.Opt) (*kgo.Client, error) {
	kafka, err := kgo.NewClient(slices.Concat(c.kafka.Opts(), opts)...)
	if err != nil {
		return nil, errorf(Invalid, "%v", err)
	}
	return kafka, nil
}

func (c *Client) timeoutMillis() int32 { return int32(min(c.timeout, time.Hour).Milliseconds()) }

func backoff(tries int) time.Duration {
	return min(10*time.Millisecond<<min(tries, 8), 500*time.Millisecond)
}

func pause(ctx context.Context, tries int) error {
	select {
	case <-time.After(backoff(tries)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retry repeats an attempt that fails in a way that may pass, until the timeout.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	deadline := time.Now().Add(c.timeout)
	for tries := 0; ; tries++ {
		err := attempt()
		if KindOf(err) != Unavailable || time.Now().After(deadline) {
			return err
		}
		if paused := pause(ctx, tries); errors.Is(paused, context.Canceled) {
			return paused
		} else if paused != nil {
			return err
		}
	}
}

// settle waits until a change that has been made shows, so that the caller's next
// request sees it: Kafka answers before its brokers know. Running out of time is
// no failure of the change.
func (c *Client) settle(ctx context.Context, shows func() bool) {
	deadline := time.Now().Add(c.timeout)
	for tries := 0; !shows() && time.Now().Before(deadline) && pause(ctx, tries) == nil; {
		tries++
	}
}

// optional bounds the gathering of figures that a result can do without.
func (c *Client) optional(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.timeout/2)
}

func text(pointer *string) string {
	if pointer == nil {
		return ""
	}
	return *pointer
}

// list returns a copy that is not nil, and so is [] in JSON.
func list[T any](items []T) []T { return append([]T{}, items...) }

// add adds to a sum that becomes unknown with its first unknown term.
func add(sum **int64, term *int64) {
	if *sum == nil || term == nil {
		*sum = nil
	} else {
		**sum += *term
	}
}
