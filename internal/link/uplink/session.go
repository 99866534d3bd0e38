package uplink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/clientconf"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	clientID = "minnow-uplink"
	// abortTimeout is how long a shutdown waits to end an open transaction.
	abortTimeout = 2 * time.Second
	// thoroughBufferBytes is the memory from which zstd gets its larger tables.
	thoroughBufferBytes = 8 << 20
	// maxReasonBytes bounds what is kept of an upstream's error message.
	maxReasonBytes = 400
)

var (
	errIncomplete = errors.New("the upstream's response leaves out what was asked for")
	errStalled    = errors.New("the link is stalled")
)

// session is the connections to the upstream and one producer epoch there. It also
// holds the buffers, so an idle uplink has none.
type session struct {
	*uplink
	client    *kgo.Client
	clusterID string
	nodeID    int32
	// upstreamID is the upstream's cluster id.
	upstreamID string
	clock      upstreamClock
	// slow is the one record that this session is for, or nil for an ordinary one.
	slow    *slowRecord
	timeout time.Duration

	producer     producer
	coordinators map[int32]int32
	// isInTransaction is set while the upstream may have a transaction open.
	isInTransaction bool
	destinations    map[string]*destination
	written         map[target]written

	chunk   []byte
	builder batch.Builder
	packer  batch.Packer
	// arena holds the batches of one wave, and offsets the local offsets of their records.
	arena   []byte
	offsets []int64
}

// slowRecord is a lane's next record, which needs a longer transaction than usual.
type slowRecord struct {
	lane    *lane
	timeout time.Duration
}

func (u *uplink) openSession(ctx context.Context) (*session, error) {
	s := &session{
		uplink: u, clusterID: u.node.Image().ClusterID(), nodeID: u.node.Settings().NodeID(), slow: u.slow, timeout: transactionTimeout,
		coordinators: make(map[int32]int32), destinations: make(map[string]*destination), written: make(map[target]written),
		packer: batch.Packer{Codec: u.codec, IsThorough: u.settings.BufferBytes >= thoroughBufferBytes},
	}
	if u.slow = nil; s.slow != nil {
		s.timeout = s.slow.timeout
	}
	var err error
	if s.client, err = s.newClient(); err != nil {
		return nil, err
	}
	if err = s.begin(ctx); err == nil {
		err = s.openRoute(ctx)
	}
	if err != nil {
		s.client.Close()
		return nil, err
	}
	return s, nil
}

func codecNamed(name string) batch.Codec {
	for codec := batch.Gzip; codec <= batch.Zstd; codec++ {
		if codec.String() == name {
			return codec
		}
	}
	return batch.Uncompressed
}

// newClient reads the credentials afresh, so that they can be corrected or rotated
// while the broker runs.
func (s *session) newClient() (*kgo.Client, error) {
	security, err := s.readSecurity()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.UplinkClientConfig, err)
	}
	// Later versions of these belong to the second transaction protocol, or need topic
	// ids. The first protocol is the one that every upstream has. Its weakness, a late
	// EndTxn that ends the next transaction, needs a retry that a session never makes.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.InitProducerID.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 3)
	return kgo.NewClient(
		kgo.SASL(security.SASL...),
		kgo.SeedBrokers(s.settings.BootstrapServers...),
		kgo.ClientID(clientID),
		kgo.MaxVersions(versions),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			return s.link.connect(ctx, network, address, security.TLS)
		}),
		// Only requests that any broker can answer are retried, each time with another.
		kgo.RequestRetries(len(s.settings.BootstrapServers)),
		kgo.RequestTimeoutOverhead(s.timeout),
		kgo.ConnIdleTimeout(idleTimeout),
		kgo.MetadataMaxAge(time.Hour),
		kgo.DisableClientMetrics(),
	)
}

func (s *session) readSecurity() (clientconf.Security, error) {
	if s.settings.ClientConfig == "" {
		return clientconf.Security{}, nil
	}
	properties, err := clientconf.ReadProperties(s.settings.ClientConfig)
	if err != nil {
		return clientconf.Security{}, err
	}
	return clientconf.Parse(properties, s.logger)
}

// begin makes the session ready to forward. The package comment gives the reasons
// for the order of its steps.
func (s *session) begin(ctx context.Context) (err error) {
	if !s.isExactlyOnce() {
		_, err := s.describe(ctx, nil)
		return err
	}
	if err := s.openPositionsTopic(ctx); err != nil {
		return err
	}
	if s.producer, err = s.raiseEpoch(ctx, s.nodeID, s.timeout); err != nil {
		if s.slow != nil && errcode.Of(err) == errcode.InvalidTransactionTimeout {
			s.stop(s.slow.lane, fmt.Sprintf("the record at offset %d needs a transaction of %s on this link, which is above the upstream's transaction.max.timeout.ms",
				s.slow.lane.committed.Next, s.timeout), 0)
		}
		return fmt.Errorf("starting transactions as %s: %w%s", s.transactionalID(s.nodeID), err, hintForTransactions(err))
	}
	if !s.isInCluster() {
		return nil
	}
	if _, err := s.announce(ctx); err != nil {
		return err
	}
	// No read shows that this node's metadata is current. A commit does, and this is
	// the one that changes nothing of use to anybody else.
	bounded, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if _, _, err := s.node.Metadata().AllocateProducerIDs(bounded); err != nil {
		return fmt.Errorf("asking this cluster's controller who leads the partitions: %w", err)
	}
	s.refresh()
	return nil
}

// close ends the session. At a shutdown no next one follows to abort its
// transaction, which would stall the upstream's readers until it timed out.
func (s *session) close(ctx context.Context) {
	if s.isInTransaction && ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_, _ = s.raiseEpoch(last, s.nodeID, transactionTimeout)
	}
	s.client.Close()
}

// ask makes one request, which has the session's timeout to be answered in.
func ask[Response kmsg.Response](ctx context.Context, s *session, to kmsg.Requestor, request kmsg.Request) (Response, error) {
	bounded, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	response, err := to.Request(bounded, request)
	if err != nil && ctx.Err() == nil && (bounded.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded)) {
		err = fmt.Errorf("%w: a %s request got no answer in %s", errStalled, kmsg.NameForKey(request.Key()), s.timeout)
	}
	typed, _ := response.(Response)
	return typed, err
}

// isMissingAPI reports whether a request failed because the upstream does not have its API.
func isMissingAPI(err error) bool {
	return err != nil && strings.Contains(err.Error(), "broker is too old") // kgo does not export this error.
}

// refusal returns an upstream's error code as an error, and nil for none.
func refusal(code int16, message *string) error {
	if code == errcode.None {
		return nil
	}
	return &upstreamError{code: code, reason: reasonOf(code, message)}
}

type upstreamError struct {
	code   int16
	reason string
}

func (e *upstreamError) Error() string { return e.reason }
func (e *upstreamError) Unwrap() error { return &errcode.Error{Code: e.code} }

func reasonOf(code int16, message *string) string {
	detail := kerr.TypedErrorForCode(code).Description
	if message != nil && *message != "" {
		detail = *message
	}
	return fmt.Sprintf("%s: %.*s", errcode.Name(code), maxReasonBytes, detail)
}
