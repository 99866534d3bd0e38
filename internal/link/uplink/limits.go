package uplink

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxRequestBytes bounds the batches in one Produce request. Azure Event Hubs closes
	// the connection on a request above 1,046,528 bytes. A round that is larger goes in
	// several requests at once, so the bound costs no throughput.
	maxRequestBytes = 1_000_000
	// minRequestBytes is a size that every upstream is assumed to accept.
	minRequestBytes = 16 << 10
	// loweredLimitLifetime is how long a lowered limit lasts, since its cause may have been a bad link.
	loweredLimitLifetime = time.Hour
)

// requestLimit discovers how large a Produce request may be. An upstream closes the
// connection on a request that is too large, which looks the same as a cut link. So the
// limit is lowered only after that happens twice, with no equally large request succeeding
// in between.
type requestLimit struct {
	bytes int
	// answeredBytes is the largest request that got an answer.
	answeredBytes int
	// closedBytes is the size of the last request that got none. An equally large success resets it to zero.
	closedBytes int
	loweredAt   time.Time
}

func (r *requestLimit) current() int {
	if time.Since(r.loweredAt) > loweredLimitLifetime {
		return maxRequestBytes
	}
	return r.bytes
}

// mayBeTooLarge reports whether the upstream might close the connection on a batch. Such a batch has one record.
func (r *requestLimit) mayBeTooLarge(bytes int) bool {
	return bytes > max(r.current(), r.answeredBytes)
}

func (r *requestLimit) noteAnswered(bytes int) {
	r.answeredBytes = max(r.answeredBytes, bytes)
	if bytes >= r.closedBytes {
		r.closedBytes = 0
	}
}

// noteClosed records a request whose connection was closed, and reports whether it now counts as too large.
func (r *requestLimit) noteClosed(bytes int) (isTooLarge bool) {
	if bytes <= minRequestBytes {
		return false
	}
	isTooLarge = r.closedBytes > 0 && bytes > r.closedBytes/2
	r.closedBytes = bytes
	if isTooLarge {
		r.bytes = max(min(r.current(), bytes/2), minRequestBytes)
		r.answeredBytes, r.loweredAt = 0, time.Now()
	}
	return isTooLarge
}

// errRequestTooLarge marks a failure that was probably caused by the request's size.
var errRequestTooLarge = errors.New("the upstream keeps closing the connection on a request this large")

// isClosedConnection reports whether a request failed because an open connection ended.
func isClosedConnection(err error) bool {
	if failed, isNetwork := errors.AsType[*net.OpError](err); isNetwork && failed.Op == "dial" {
		return false
	}
	return causeOf(err) == CauseNetwork
}

// noteRefusedCodec reports whether a batch was refused because of its codec. If so it falls
// back to gzip, which most services accept, and then to no compression.
func (s *session) noteRefusedCodec(refused batch.Batch, failed outcome) bool {
	switch code := errcode.Of(failed.err); {
	case refused.Codec() == batch.Uncompressed:
		return false
	case code == errcode.UnsupportedCompressionType, code == errcode.UnsupportedForMessageFormat:
	case (code == errcode.InvalidRecord || code == errcode.CorruptMessage) && len(failed.atFault) == 0:
		// A service that cannot decode a batch names no record in its error.
	default:
		return false
	}
	if refused.Codec() != s.codec {
		return true // Another batch of the same round has already changed it.
	}
	next := batch.Gzip
	if s.codec == batch.Gzip {
		next = batch.Uncompressed
	}
	s.noteEvent(EventAdapted, "", wholeTopic, fmt.Sprintf("the upstream refuses %s (%v), so the compression is now %s", s.codec, failed.err, next))
	s.codec, s.packer = next, batch.Packer{Codec: next}
	return true
}
