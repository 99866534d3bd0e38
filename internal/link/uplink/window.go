package uplink

import "time"

const (
	// transactionTimeout is how long a cut link can stall the upstream's read_committed
	// readers. It is also how long a request may go unanswered before the link counts
	// as stalled.
	transactionTimeout = 30 * time.Second
	// maxTransactionTimeout is the most that Kafka allows by default.
	maxTransactionTimeout = 15 * time.Minute
	// A wave is sized to take waveTime, and none begins after commitAfter. So a
	// transaction still commits if the link turns several times slower in the middle.
	waveTime    = 4 * time.Second
	commitAfter = 3 * time.Second

	minWaveBytes   = 1 << 10
	firstWaveBytes = 32 << 10
	// A wave's records exist waveCopies times: as read, as built, compressed, and in a
	// request. Together they get half of the uplink's memory, or what the codec leaves.
	waveCopies = 4
	codecBytes = 1280 << 10
	// maxWaveBytes fills a fast link with a long round trip.
	maxWaveBytes = 32 << 20
)

// window finds how many bytes of records, before compression, a wave may carry.
type window struct {
	bytes, maxBytes int
	// recordRate is the bytes per second that a record larger than the window last
	// achieved, or is known not to achieve. It is zero until there has been one.
	recordRate float64
}

func newWindow(bufferBytes int64) window {
	return window{bytes: firstWaveBytes, maxBytes: int(min(bufferBytes/2/waveCopies, (bufferBytes-codecBytes)/waveCopies, maxWaveBytes))}
}

// size returns the size of the next wave, under a cap that may be zero for none.
func (w *window) size(bytesPerSecond int64) int {
	if bytesPerSecond > 0 && bytesPerSecond < int64(w.maxBytes) {
		w.bytes = min(w.bytes, int(bytesPerSecond*int64(waveTime/time.Second)))
	}
	return w.bytes
}

// noteWave takes in how long a wave took, and whether the window limited it.
func (w *window) noteWave(wasFull bool, took time.Duration) {
	switch {
	case took > waveTime:
		w.bytes = max(int(float64(w.bytes)*waveTime.Seconds()/took.Seconds()), minWaveBytes)
	case wasFull && took < waveTime/2:
		w.bytes = min(2*w.bytes, w.maxBytes)
	}
}

func (w *window) noteFailure() { w.bytes = max(w.bytes/4, minWaveBytes) }

// noteLone takes in that a record larger than the window took at least so long.
func (w *window) noteLone(bytes int, took time.Duration) {
	w.recordRate = float64(bytes) / max(took, time.Millisecond).Seconds()
	if took < waveTime/2 {
		w.noteWave(true, took)
	}
}

// timeoutFor returns the transaction timeout that a record larger than the window
// needs. A record cannot be split, so on a link this slow the choice is between a
// longer transaction and a partition that never moves again.
func (w *window) timeoutFor(bytes int, bytesPerSecond int64) time.Duration {
	rate := float64(bytesPerSecond)
	if w.recordRate > 0 && (rate == 0 || w.recordRate < rate) {
		rate = w.recordRate
	}
	if rate == 0 {
		return transactionTimeout
	}
	seconds := min(2*float64(bytes)/rate, maxTransactionTimeout.Seconds())
	return max(time.Duration(seconds)*time.Second, transactionTimeout)
}
