// Package space keeps a broker working on a disk that fills up.
//
// The room that a data directory may take ends at its budget or at the end of its volume, whichever
// comes first, and both limits are handled in the same way:
//
//	| data | free for producers | headroom | reserve |
//
// Producers are admitted only up to the headroom, after old data has been dropped
// where that is allowed. The headroom is for commits, markers, indexes and
// compaction. The reserve is a file that holds space against other programs; it is
// given up piece by piece, to writes that the broker cannot do without.
//
// A Limiter starts no goroutine and is safe for concurrent use.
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
	// graceBytes is how much of the headroom a follower may use. Brokers of the same size fill up
	// together, and the records that the leader has just accepted must still be committed.
	graceBytes = minHeadroomBytes / 2
	// creditBytes is how much may be admitted between two checks of the volume's free space.
	creditBytes = 8 << 20
	// retryInterval is how long appends keep being refused after a refusal. Without it, a client's
	// requests in flight could be refused and accepted alternately.
	retryInterval = 100 * time.Millisecond
	// admissionTimeout bounds a producer's wait for writes in flight to finish, and for readers to
	// release dropped segments.
	admissionTimeout = 5 * time.Second
	admissionPoll    = time.Millisecond
	// These are half of the extremes of int64, so that sums cannot overflow. used may be negative.
	unlimited, noCredit = math.MaxInt64 / 2, math.MinInt64 / 2
)

// Options describe a Limiter.
type Options struct {
	FS vfs.FS
	// Path is the data directory, and ReservePath the reserve's file in it.
	Path, ReservePath string
	// BudgetBytes is 0 for none.
	BudgetBytes int64
	// SegmentBytes is the size of a usual segment.
	SegmentBytes int64
	// HoldsRecords reports whether a file is a segment. Only other files may use the reserve.
	HoldsRecords func(path string) bool
}

// Limiter accounts for the space of one data directory, and admits or refuses appends.
type Limiter struct {
	options Options
	logger  *slog.Logger
	reserve reserve

	// used is the space that the directory takes. Without a budget only its changes
	// matter, and it begins at 0.
	used atomic.Int64
	// limit is what used must not pass.
	limit atomic.Int64
	// admitted counts the bytes that have been admitted and not yet written. While used plus admitted
	// stays under ceiling, admission does not need to check the volume.
	admitted, ceiling atomic.Int64
	isFull            atomic.Bool
	refusals          atomic.Int64

	// admitting is held on the slow path of admission, and guards refusedAt.
	admitting fifo.Mutex
	refusedAt time.Time
}

// Dropper deletes data that may go, until that comes to wantedBytes or none is
// left, and returns how much it has deleted.
type Dropper func(wantedBytes int64) int64

// NewLimiter returns a Limiter that has not touched the disk.
func NewLimiter(options Options) *Limiter {
	g := &Limiter{options: options, logger: slog.New(slog.DiscardHandler)}
	g.reserve.limiter = g
	g.limit.Store(unlimited)
	g.ceiling.Store(noCredit)
	return g
}

// Begin measures the directory and starts to enforce the budget. Nothing else may be using the Limiter
// or the directory.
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

// Admit reports whether there is room for a producer's records, and may call drop to make room. If it
// returns true, the caller writes the records and then calls Release. isFollower is set if a leader
// has already accepted them.
func (g *Limiter) Admit(bytes int64, isFollower bool, drop Dropper) bool {
	if g.tryAdmit(bytes) {
		return true
	}
	g.admitting.Lock()
	defer g.admitting.Unlock()
	if g.tryAdmit(bytes) {
		return true
	}
	if (!g.isFull.Load() || time.Since(g.refusedAt) >= retryInterval) && g.makeRoom(bytes, drop) {
		return true
	}
	if isFollower {
		if free, headroom := g.room(); free-headroom+graceBytes >= bytes+g.admitted.Load()+g.reserve.missing() {
			g.admitted.Add(bytes)
			return true
		}
	}
	g.refusals.Add(1)
	return false
}

// Release ends an admission, after the write.
func (g *Limiter) Release(bytes int64) { g.admitted.Add(-bytes) }

// Enforce does the work of an admission without an append. It brings an idle broker under its budget,
// and notices when a full disk has room again.
func (g *Limiter) Enforce(drop Dropper) {
	g.admitting.Lock()
	defer g.admitting.Unlock()
	if g.options.BudgetBytes > 0 || g.isFull.Load() {
		g.makeRoom(0, drop)
	}
}

// UseReserve frees part of the reserve for a coordinator's records, and reports whether it could. It
// keeps enough to delete data and to restart.
func (g *Limiter) UseReserve(bytes int64) bool { return g.reserve.spend(bytes, lastReserveBytes) }

// UseLastReserve is like UseReserve, but may free all of the reserve. It is for the metadata.
func (g *Limiter) UseLastReserve(bytes int64) bool { return g.reserve.spend(bytes, 0) }

// HasRoom reports whether that many bytes fit in the space that is free for producers.
func (g *Limiter) HasRoom(bytes int64) bool {
	free, headroom := g.room()
	return free-headroom-g.reserve.missing() >= bytes
}

// Charge accounts for the growth of a file that is not written through Files.
func (g *Limiter) Charge(bytes int64) {
	if over := g.used.Add(bytes) - g.limit.Load(); over > 0 && bytes > 0 {
		g.UseLastReserve(over)
	}
}

func (g *Limiter) tryAdmit(bytes int64) bool {
	if g.admitted.Add(bytes)+g.used.Load() <= g.ceiling.Load() {
		return true
	}
	g.admitted.Add(-bytes)
	return false
}

// makeRoom admits bytes if it can, after dropping data if necessary. The caller holds admitting.
func (g *Limiter) makeRoom(bytes int64, drop Dropper) bool {
	g.ceiling.Store(noCredit)
	deadline := time.Now().Add(admissionTimeout)
	// expected is what used will be once the files of dropped segments are gone.
	for expected := int64(unlimited); ; {
		used, admitted := g.used.Load(), g.admitted.Load()
		free, headroom := g.room()
		free -= headroom + admitted + g.reserve.missing()
		needed := bytes
		if g.isFull.Load() {
			needed += headroom / 4 // Free some extra room, or the disk would be full again at once.
		}
		mayWait := time.Now().Before(deadline)
		switch {
		case free >= needed:
			g.admitted.Add(bytes)
			used += g.reserve.refill()
			g.ceiling.Store(used + admitted + min(free, bytes+creditBytes))
			g.open()
			return true
		case mayWait && (admitted > 0 || used > expected && free+used-expected >= needed):
			time.Sleep(admissionPoll)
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
	free, total := int64(unlimited), int64(unlimited)
	// If the volume does not report its space, a write that does not fit still fails with ENOSPC.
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
	g.refusedAt = time.Now()
	if !g.isFull.Swap(true) {
		state := g.State()
		g.logger.Warn("the disk is full, and records are refused until there is room: delete records or topics, or set minnow.drop",
			"volumeFreeBytes", state.VolumeFreeBytes, "budgetBytes", state.BudgetBytes, "usedBytes", state.UsedBytes)
	}
}

// State is a Limiter at one moment.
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
