// Package space keeps a broker working on a disk that fills up.
//
// The room that a data directory may take ends at its budget or at the end of its
// volume, whichever comes first, and both ends are met in the same way:
//
//	| data | free for producers | headroom | reserve |
//
// Producers are admitted only up to the headroom, after old data has been dropped
// where that is allowed. The headroom is for commits, markers, indexes and
// compaction. The reserve is a file that holds space against other programs; it is
// given up piece by piece, to writes that the broker cannot do without.
//
// A Guard starts no goroutine and is safe for concurrent use.
package space

import (
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	// The headroom is a sixteenth of the room, within these bounds. Under a budget
	// it is also enough for compaction to copy a segment.
	minHeadroomBytes = 2 << 20
	maxHeadroomBytes = 64 << 20
	// graceBytes is how far into the headroom a follower may copy. Brokers of one size
	// fill up together, and what the leader has just taken must still be committed.
	graceBytes = minHeadroomBytes / 2
	// creditBytes is how much may be admitted between two looks at the volume.
	creditBytes = 8 << 20
	// retryInterval is how long a refusal stands. It keeps a client's requests in
	// flight from being refused and taken in turn.
	retryInterval = 100 * time.Millisecond
	// patience bounds a producer's wait for writes in flight to end, and for readers
	// to let go of dropped segments.
	patience     = 5 * time.Second
	patiencePoll = time.Millisecond
	// These leave room for sums, since used may be negative.
	boundless, closed = math.MaxInt64 / 2, math.MinInt64 / 2
)

// Options describe a Guard.
type Options struct {
	FS vfs.FS
	// Path is the data directory, and ReservePath the reserve's file in it.
	Path, ReservePath string
	// BudgetBytes is 0 for none.
	BudgetBytes int64
	// SegmentBytes is the size of a usual segment.
	SegmentBytes int64
	// HoldsRecords tells segments from the files that may draw on the reserve.
	HoldsRecords func(path string) bool
}

// Limiter watches over the space of one data directory.
type Limiter struct {
	options Options
	logger  *slog.Logger
	reserve reserve

	// used is the space that the directory takes. Without a budget only its changes
	// matter, and it begins at 0.
	used atomic.Int64
	// limit is what used must not pass.
	limit atomic.Int64
	// promised is what has been admitted and not yet written. Admission needs no
	// look at the volume while used and promised stay under ceiling.
	promised, ceiling atomic.Int64
	isFull            atomic.Bool
	refusals          atomic.Int64

	// admitting is held for the slow way of admission, and guards the rest.
	admitting fifo.Mutex
	refusedAt time.Time
}

// Dropper deletes data that may go, until that comes to wantedBytes or none is
// left, and returns how much it has deleted.
type Dropper func(wantedBytes int64) int64

// NewLimiter returns a Guard that has not touched the disk.
func NewLimiter(options Options) *Limiter {
	g := &Limiter{options: options, logger: slog.New(slog.DiscardHandler)}
	g.reserve.guard = g
	g.limit.Store(boundless)
	g.ceiling.Store(closed)
	return g
}

// Begin puts the budget in force. Nothing else may be using the Guard or the directory.
func (g *Limiter) Begin(logger *slog.Logger) error {
	g.logger = logger
	if g.options.BudgetBytes == 0 {
		return nil
	}
	used, err := vfs.TreeBytes(g.options.FS, g.options.Path)
	g.used.Store(used)
	g.limit.Store(g.options.BudgetBytes)
	if used > g.options.BudgetBytes {
		// The budget has been lowered. Getting under it takes commits and deletions.
		g.limit.Store(used + minHeadroomBytes)
	}
	return err
}

// Admit reports whether there is room for a producer's records, which drop may be
// asked to make. If so, the caller writes them and then calls Release. isCopy says
// that another broker has taken them already.
func (g *Limiter) Admit(bytes int64, isCopy bool, drop Dropper) bool {
	if g.promise(bytes) {
		return true
	}
	g.admitting.Lock()
	defer g.admitting.Unlock()
	if g.promise(bytes) {
		return true
	}
	if (!g.isFull.Load() || time.Since(g.refusedAt) >= retryInterval) && g.makeRoom(bytes, drop) {
		return true
	}
	if isCopy {
		if free, headroom := g.room(); free-headroom+graceBytes >= bytes+g.promised.Load()+g.reserve.missing() {
			g.promised.Add(bytes)
			return true
		}
	}
	g.refusals.Add(1)
	return false
}

// Release ends what Admit began.
func (g *Limiter) Release(bytes int64) { g.promised.Add(-bytes) }

// Enforce does what a producer's arrival would, for a broker that has none: it gets
// under the budget, and notices that there is space again.
func (g *Limiter) Enforce(drop Dropper) {
	g.admitting.Lock()
	defer g.admitting.Unlock()
	if g.options.BudgetBytes > 0 || g.isFull.Load() {
		g.makeRoom(0, drop)
	}
}

// UseReserve gives up some of the reserve for a coordinator's records, and reports
// whether it could. It keeps back what deleting data and restarting take.
func (g *Limiter) UseReserve(bytes int64) bool { return g.reserve.spend(bytes, lastReserveBytes) }

// UseLastReserve is Spare for the metadata, which may have all of the reserve.
func (g *Limiter) UseLastReserve(bytes int64) bool { return g.reserve.spend(bytes, 0) }

// Charge accounts for the growth of a file that is not written through Files.
func (g *Limiter) Charge(bytes int64) {
	if over := g.used.Add(bytes) - g.limit.Load(); over > 0 && bytes > 0 {
		g.UseLastReserve(over)
	}
}

func (g *Limiter) promise(bytes int64) bool {
	if g.promised.Add(bytes)+g.used.Load() <= g.ceiling.Load() {
		return true
	}
	g.promised.Add(-bytes)
	return false
}

// makeRoom promises bytes if it can. The caller has the turn.
func (g *Limiter) makeRoom(bytes int64, drop Dropper) bool {
	g.ceiling.Store(closed)
	deadline := time.Now().Add(patience)
	// expected is what used will be once the files of dropped segments are gone.
	for expected := int64(boundless); ; {
		used, promised := g.used.Load(), g.promised.Load()
		free, headroom := g.room()
		free -= headroom + promised + g.reserve.missing()
		needed := bytes
		if g.isFull.Load() {
			needed += headroom / 4 // Or it would be full again at once.
		}
		isPatient := time.Now().Before(deadline)
		switch {
		case free >= needed:
			g.promised.Add(bytes)
			used += g.reserve.refill()
			g.ceiling.Store(used + promised + min(free, bytes+creditBytes))
			g.open()
			return true
		case isPatient && (promised > 0 || used > expected && free+used-expected >= needed):
			time.Sleep(patiencePoll)
		default:
			// Dropping costs fsyncs, so it goes a good way beyond what is needed.
			dropped := drop(needed - free + headroom/2)
			if dropped == 0 {
				g.refuse()
				return false
			}
			expected = used - dropped + dropped/8
		}
	}
}

// room returns how much more the directory can take, and how much of that is headroom.
func (g *Limiter) room() (free, headroom int64) {
	free, total := int64(boundless), int64(boundless)
	// A volume that cannot tell still says when a write does not fit.
	if volume, err := g.options.FS.Space(g.options.Path); err == nil && volume.TotalBytes > 0 {
		free, total = volume.UsableBytes, volume.TotalBytes
	}
	headroom = min(max(total/16, minHeadroomBytes), maxHeadroomBytes)
	budget := g.options.BudgetBytes
	if budget == 0 {
		return free, headroom
	}
	budgetHeadroom := min(g.options.SegmentBytes, budget/8) + minHeadroomBytes
	if left := budget - g.used.Load(); left-budgetHeadroom < free-headroom {
		return left, budgetHeadroom
	}
	return free, headroom
}

func (g *Limiter) open() {
	if budget := g.options.BudgetBytes; budget > 0 {
		g.limit.Store(budget)
	}
	if g.isFull.Swap(false) {
		g.logger.Info("there is room on the disk again, and records are taken")
	}
}

func (g *Limiter) refuse() {
	if g.refusedAt = time.Now(); !g.isFull.Swap(true) {
		state := g.State()
		g.logger.Warn("the disk is full, and records are refused until there is room: delete records or topics, or set minnow.drop",
			"volumeFreeBytes", state.VolumeFreeBytes, "budgetBytes", state.BudgetBytes, "usedBytes", state.UsedBytes)
	}
}

// State is a Guard at one moment.
type State struct {
	// Full says that producers are being refused.
	Full bool `json:"full"`
	// BudgetBytes is 0 without a budget, and UsedBytes is then not counted.
	BudgetBytes      int64 `json:"budgetBytes"`
	UsedBytes        int64 `json:"usedBytes"`
	VolumeTotalBytes int64 `json:"volumeTotalBytes"`
	VolumeFreeBytes  int64 `json:"volumeFreeBytes"`
	// RefusedBatches counts since the broker's start.
	RefusedBatches int64 `json:"refusedBatches"`
}

// State returns how full the directory is.
func (g *Limiter) State() State {
	volume, _ := g.options.FS.Space(g.options.Path) // Zeros say that it is not known.
	state := State{
		Full: g.isFull.Load(), BudgetBytes: g.options.BudgetBytes, RefusedBatches: g.refusals.Load(),
		VolumeTotalBytes: volume.TotalBytes, VolumeFreeBytes: volume.UsableBytes,
	}
	if state.BudgetBytes > 0 {
		state.UsedBytes = g.used.Load()
	}
	return state
}
