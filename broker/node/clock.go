package node

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
)

const (
	// clockSaveInterval is how much elapsed time a crash can lose, if the wall clock is wrong after
	// the restart.
	clockSaveInterval = 5 * time.Minute
	// firstClockSave is how soon after the start the clock is first saved.
	firstClockSave = 10 * time.Second
	expiryPoll     = time.Millisecond
	// clockHistoryName names the report that holds the history of a broker's data clock.
	clockHistoryName = "clock_history"
)

// NewClock returns the data clock for a node's settings.
func NewClock(settings *config.Settings, logger *slog.Logger) *dataclock.Clock {
	options := dataclock.Options{Logger: logger}
	// An ephemeral broker may run in a test, on a fake clock whose date is before the build.
	if !config.Ephemeral.Get(settings) {
		options.Earliest = dataclock.BuildDate()
	}
	return dataclock.New(options)
}

// restoreClock loads the history of the clock's jumps. It must run before anything that can expire is
// loaded. The history only protects against a wrong clock, so the node starts without it if it must.
func (n *Node) restoreClock() {
	if config.Ephemeral.Get(n.Settings()) {
		return
	}
	jumped, err := n.clock.Restore(n.storage.files, n.storage.dir.ClockPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.logger.Warn("cannot read how the clock has jumped before, so all stored timestamps are taken as correct", "error", err)
	}
	if jumped || n.clock.IsUnreliable(n.clock.Now()) {
		n.saveClock()
	}
}

func (n *Node) saveClock() {
	if err := n.clock.Save(n.storage.files, n.storage.dir.ClockPath()); err != nil {
		n.logger.Warn("cannot save the clock", "error", err)
	}
}

// startSavingClock saves the clock after each jump, and periodically while records are being appended.
// An idle broker writes nothing.
func (n *Node) startSavingClock(ctx context.Context, tasks *sync.WaitGroup) {
	if config.Ephemeral.Get(n.Settings()) {
		return
	}
	changed, savedEnds := n.clock.Changed(), n.replicas.SumOfEndOffsets()
	tasks.Go(func() {
		for delay, isLast := firstClockSave, false; !isLast; delay = clockSaveInterval {
			select {
			case <-time.After(delay):
			case <-changed:
			case <-ctx.Done():
				isLast = true
			}
			n.clock.Now() // Reading the clock is what detects a jump.
			latest, ends := n.clock.Changed(), n.replicas.SumOfEndOffsets()
			if latest != changed || ends != savedEnds {
				changed, savedEnds = latest, ends
				n.saveClock()
			}
		}
	})
}

// adoptPeerClocks fetches, once from each other broker, the jumps of its clock from before this node
// started. It runs before anything expires, because this broker may hold records that were stamped by
// that clock.
func (n *Node) adoptPeerClocks(ctx context.Context) {
	isMissing := func(broker *metadata.Broker) bool {
		_, isAdopted := n.adoptedClocks.Load(broker.ID)
		return !isAdopted && !broker.Fenced && broker.ID != n.Settings().NodeID()
	}
	if !slices.ContainsFunc(n.Image().Brokers(), isMissing) {
		return
	}
	for _, answer := range n.reports.Gather(ctx, clockHistoryName) {
		var history []byte
		if answer.Decode(&history) == nil && n.clock.Adopt(history) == nil {
			n.adoptedClocks.Store(answer.Broker, true)
		}
	}
}

// Expire runs the retention, expiry and compaction that are due, and returns when they are done. It
// first rolls every active segment, which they would otherwise skip.
func (n *Node) Expire(ctx context.Context) error {
	n.adoptPeerClocks(ctx)
	n.replicas.Roll()
	n.replicas.ApplyRetention(ctx)
	n.replicas.ExpireProducers(config.ProducerIDExpirationMs.Duration(n.Settings()))
	n.transactions.ExpireIDs(ctx)
	n.groups.Expire()
	for ctx.Err() == nil && n.groups.IsExpiring(ctx) {
		time.Sleep(expiryPoll)
	}
	n.compact(ctx)
	return ctx.Err()
}

// AgeMillis returns the time that has passed since a record's timestamp, without any jumps of the clock.
func (n *Node) AgeMillis(stampMillis int64) int64 {
	return n.clock.Between(stampMillis, n.clock.Now().UnixMilli())
}
