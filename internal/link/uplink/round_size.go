package uplink

import "time"

const (
	// transactionTimeout is how long a cut link can stall the upstream's read_committed
	// readers. It is also how long a request may go unanswered before the link counts
	// as stalled.
	transactionTimeout = 30 * time.Second
	// maxTransactionTimeout is the most that Kafka allows by default.
	maxTransactionTimeout = 15 * time.Minute
	// A round is sized to take roundTime, and a transaction starts no new round after commitAfter.
	// So it still commits in time if the link suddenly becomes several times slower.
	roundTime   = 4 * time.Second
	commitAfter = 3 * time.Second

	minRoundBytes   = 1 << 10
	firstRoundBytes = 32 << 10
	// A round's records are in memory roundCopies times: as read, as built, compressed, and in a
	// request. Together the copies may use half of the uplink's memory, or what the codec leaves.
	roundCopies = 4
	codecBytes  = 1280 << 10
	// maxRoundBytes is enough to fill a fast link with high latency.
	maxRoundBytes = 32 << 20
)

// roundSizer adapts the size limit of a round, in bytes before compression, to the speed of
// the link. Like TCP's congestion window, it doubles while rounds are fast and shrinks when
// they are slow or fail.
type roundSizer struct {
	bytes, maxBytes int
	// recordRate is the bytes per second at which the last oversized record was sent, or an
	// upper bound if it timed out. It is zero until there has been such a record.
	recordRate float64
}

func newRoundSizer(bufferBytes int64) roundSizer {
	return roundSizer{bytes: firstRoundBytes, maxBytes: int(min(bufferBytes/2/roundCopies, (bufferBytes-codecBytes)/roundCopies, maxRoundBytes))}
}

// size returns the size limit of the next round. bytesPerSecond is the bandwidth cap, or zero.
func (r *roundSizer) size(bytesPerSecond int64) int {
	if bytesPerSecond > 0 && bytesPerSecond < int64(r.maxBytes) {
		r.bytes = min(r.bytes, int(bytesPerSecond*int64(roundTime/time.Second)))
	}
	return r.bytes
}

// noteRound adjusts the limit, given how long a round took and whether it was full.
func (r *roundSizer) noteRound(wasFull bool, took time.Duration) {
	switch {
	case took > roundTime:
		r.bytes = max(int(float64(r.bytes)*roundTime.Seconds()/took.Seconds()), minRoundBytes)
	case wasFull && took < roundTime/2:
		r.bytes = min(2*r.bytes, r.maxBytes)
	}
}

func (r *roundSizer) noteFailure() { r.bytes = max(r.bytes/4, minRoundBytes) }

// noteOversized records how long a record that exceeds the limit took to send, or to time out.
func (r *roundSizer) noteOversized(bytes int, took time.Duration) {
	r.recordRate = float64(bytes) / max(took, time.Millisecond).Seconds()
	if took < roundTime/2 {
		r.noteRound(true, took)
	}
}

// timeoutFor returns the transaction timeout that an oversized record needs. A record
// cannot be split, so on a very slow link its partition would be stuck for ever without a
// longer transaction.
func (r *roundSizer) timeoutFor(bytes int, bytesPerSecond int64) time.Duration {
	rate := float64(bytesPerSecond)
	if r.recordRate > 0 && (rate == 0 || r.recordRate < rate) {
		rate = r.recordRate
	}
	if rate == 0 {
		return transactionTimeout
	}
	seconds := min(2*float64(bytes)/rate, maxTransactionTimeout.Seconds())
	return max(time.Duration(seconds)*time.Second, transactionTimeout)
}
