package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	clientID = "minnow-uplink"
	// abortTimeout is how long a shutdown waits to end an open transaction.
	abortTimeout = 2 * time.Second
	// thoroughBufferBytes is the smallest minnow.uplink.buffer.bytes with which zstd uses its larger tables.
	thoroughBufferBytes = 8 << 20
	// maxReasonBytes bounds what is kept of an upstream's error message.
	maxReasonBytes = 400
)

var errIncomplete = errors.New("the upstream's response leaves out what was asked for")

// session holds the connections to the upstream and one producer epoch there. It also owns
// the buffers, so an idle uplink uses no memory for them.
type session struct {
	*uplink
	client    *kgo.Client
	clusterID string
	nodeID    int32
	// upstreamID is the upstream's cluster id.
	upstreamID string
	clock      upstreamClock
	// slowRecord is set if this session was opened only to send one record with a longer timeout.
	slowRecord *slowRecord
	timeout    time.Duration

	producer     producer
	coordinators map[int32]int32
	// isInTransaction is set while the upstream may have a transaction open.
	isInTransaction bool
	destinations    map[string]*destination
	written         map[protocol.TopicPartition]written

	chunk   []byte
	builder batch.Builder
	packer  batch.Packer
	// arena holds the batches of one round, and offsets the local offsets of their records.
	arena   []byte
	offsets []int64
}

// slowRecord is a source's next record, which needs a longer transaction than usual.
type slowRecord struct {
	source  *sourcePartition
	timeout time.Duration
}

func (u *uplink) openSession(ctx context.Context) (*session, error) {
	s := &session{
		uplink: u, clusterID: u.node.Image().ClusterID(), nodeID: u.node.Settings().NodeID(), slowRecord: u.slow, timeout: transactionTimeout,
		coordinators: make(map[int32]int32), destinations: make(map[string]*destination), written: make(map[protocol.TopicPartition]written),
		packer: batch.Packer{Codec: u.codec, PrefersRatio: u.settings.BufferBytes >= thoroughBufferBytes},
	}
	u.slow = nil
	if s.slowRecord != nil {
		s.timeout = s.slowRecord.timeout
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

func (s *session) newClient() (*kgo.Client, error) {
	security, err := link.ReadSecurity(s.settings.ClientConfig, s.logger)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.UplinkClientConfig, err)
	}
	// Later versions of these APIs need topic ids, or belong to transaction version 2
	// (KIP-890). Every upstream supports version 1. Its weakness is that a delayed, retried
	// EndTxn can end the next transaction, but a session never retries a request whose outcome
	// is unknown.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.InitProducerID.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 3)
	return s.link.NewClient(s.settings.BootstrapServers, security,
		kgo.ClientID(clientID), kgo.MaxVersions(versions), kgo.RequestTimeoutOverhead(s.timeout))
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
	if s.producer, err = s.bumpEpoch(ctx, s.nodeID, s.timeout); err != nil {
		if s.slowRecord != nil && errcode.Of(err) == errcode.InvalidTransactionTimeout {
			s.stop(s.slowRecord.source, fmt.Sprintf("the record at offset %d needs a transaction of %s on this link, which is above the upstream's transaction.max.timeout.ms",
				s.slowRecord.source.committed.Next, s.timeout), 0)
		}
		return fmt.Errorf("starting transactions as %s: %w%s", s.transactionalID(s.nodeID), err, hintForTransactions(err))
	}
	if !s.isInCluster() {
		return nil
	}
	if _, err := s.writeNodeRecord(ctx); err != nil {
		return err
	}
	// Make sure that this node's metadata is current. Only committing a record proves that, and
	// allocating producer ids is a commit that harms nothing.
	bounded, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if _, _, err := s.node.Metadata().AllocateProducerIDs(bounded); err != nil {
		return fmt.Errorf("asking this cluster's controller who leads the partitions: %w", err)
	}
	s.refreshSources()
	return nil
}

// close ends the session. At shutdown it aborts an open transaction, because no later
// session will, and the upstream's read_committed consumers would stall until it timed out.
func (s *session) close(ctx context.Context) {
	if s.isInTransaction && ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_, _ = s.bumpEpoch(last, s.nodeID, transactionTimeout)
	}
	s.client.Close()
}

// upstreamErrorOf returns an upstream's error code as an error, and nil for none.
func upstreamErrorOf(code int16, message *string) error {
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
