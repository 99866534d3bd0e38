package log

import (
	"slices"
	"sort"

	"github.com/minnow/minnow/log/journal"
)

// noEpoch and noOffset are Kafka's values for an epoch and an offset that are unknown.
const (
	noEpoch  = -1
	noOffset = -1
)

// epochs has the first offset of each leader epoch, like Kafka's LeaderEpochFileCache (KIP-101). Both
// the epochs and the offsets strictly rise.
type epochs []journal.EpochStart

func (e epochs) latest() int32 {
	if len(e) == 0 {
		return noEpoch
	}
	return e[len(e)-1].Epoch
}

// begin records a newer epoch, in place of the last one if that got no record.
func (e *epochs) begin(epoch int32, offset int64) {
	if epoch <= e.latest() {
		return
	}
	if n := len(*e); n > 0 && (*e)[n-1].Offset >= offset {
		*e = (*e)[:n-1]
	}
	*e = append(*e, journal.EpochStart{Epoch: epoch, Offset: offset})
}

// indexOf returns the index of the epoch that holds offset, or -1.
func (e epochs) indexOf(offset int64) int {
	return sort.Search(len(e), func(i int) bool { return e[i].Offset > offset }) - 1
}

// lastBelow returns the last few epochs that begin below offset.
func (e epochs) lastBelow(offset int64) epochs {
	below := e[:e.indexOf(offset-1)+1]
	return slices.Clone(below[max(len(below)-journal.MaxEpochs, 0):])
}

func (e *epochs) dropBefore(offset int64) {
	if i := e.indexOf(offset); i >= 0 {
		*e = slices.Delete(*e, 0, i)
		(*e)[0].Offset = offset
	}
}

// dropFrom forgets the epochs that begin at or above offset.
func (e *epochs) dropFrom(offset int64) { *e = (*e)[:e.indexOf(offset-1)+1] }

// BeginEpoch records that a leader epoch begins at the log end. It ignores an epoch that is not newer
// than the last. It writes nothing to disk: the epoch's first batch makes it durable, and an epoch
// without batches never affects a truncation.
func (l *Log) BeginEpoch(epoch int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitTruncation()
	l.epochs.begin(epoch, l.offsets.End)
}

// LastEpoch returns the leader epoch of the last batch, or -1 if there is none.
// An epoch that began here and got no batch does not count, and the first
// truncation or append as a follower forgets it.
func (l *Log) LastEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastEpoch()
}

func (l *Log) lastEpoch() int32 {
	return l.epochs[:l.epochs.indexOf(l.offsets.End-1)+1].latest()
}

// EpochAt returns the leader epoch that offset belongs to, or -1.
func (l *Log) EpochAt(offset int64) int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := l.epochs.indexOf(offset); i >= 0 {
		return l.epochs[i].Epoch
	}
	return noEpoch
}

// EndOfEpoch answers OffsetForLeaderEpoch: the newest epoch that is not above
// the given one, and the offset at which it ends. An epoch from before the log
// start ends there. For epoch -1 or a future one, both values are -1.
func (l *Log) EndOfEpoch(epoch int32) (int32, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch latest := l.epochs.latest(); {
	case epoch == noEpoch || epoch > latest || len(l.epochs) == 0:
		return noEpoch, noOffset
	case epoch == latest:
		return epoch, l.offsets.End
	}
	next := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].Epoch > epoch })
	if next > 0 {
		epoch = l.epochs[next-1].Epoch
	}
	return epoch, l.epochs[next].Offset
}
