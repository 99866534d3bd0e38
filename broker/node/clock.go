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
	// clockSaveInterval is how much ageing a crash can cost, if the clock then comes up wrong.
	clockSaveInterval = 5 * time.Minute
	// firstClockSave is how soon a new data directory learns what time it is.
	firstClockSave = 10 * time.Second
	expiryPoll     = time.Millisecond
	// clockHistoryName is the report in which a broker gives the history of its data clock.
	clockHistoryName = "clock_history"
)

// NewClock returns the data clock for a node's settings.
func NewClock(settings *config.Settings, logger *slog.Logger) *dataclock.Clock {
	options := dataclock.Options{Logger: logger}
	// An ephemeral broker may be in a test, on a fake clock that is right for all concerned.
	if !config.Ephemeral.Get(settings) {
		options.Earliest = dataclock.BuildDate()
	}
	return dataclock.New(options)
}

// restoreClock comes before anything that ages is loaded. The history only guards
// against a wrong clock, so its loss is no reason to stay down.
func (n *Node) restoreClock() {
	if config.Ephemeral.Get(n.Settings()) {
		return
	}
	jumped, err := n.clock.Restore(n.storage.files, n.storage.dir.ClockPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.logger.Warn("cannot read how the clock has jumped before, so all stored timestamps are believed", "error", err)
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

// keepClock saves the clock after a jump, and from time to time while records are
// appended, so that an idle broker writes nothing.
func (n *Node) keepClock(ctx context.Context, tasks *sync.WaitGroup) {
	if config.Ephemeral.Get(n.Settings()) {
		return
	}
	changed, savedEnds := n.clock.Changed(), n.replicas.SumOfEndOffsets()
	tasks.Go(func() {
		for rest, isLast := firstClockSave, false; !isLast; rest = clockSaveInterval {
			select {
			case <-time.After(rest):
			case <-changed:
			case <-ctx.Done():
				isLast = true
			}
			n.clock.Now() // Reading it is what finds a jump.
			latest, ends := n.clock.Changed(), n.replicas.SumOfEndOffsets()
			if latest != changed || ends != savedEnds {
				changed, savedEnds = latest, ends
				n.saveClock()
			}
		}
	})
}

// adoptPeerClocks asks each other broker, once, how its clock jumped before this one
// began. It comes before anything expires, since records from that time may be here.
func (n *Node) adoptPeerClocks(ctx context.Context) {
	isUnheard := func(broker *metadata.Broker) bool {
		_, isHeard := n.heardClocks.Load(broker.ID)
		return !isHeard && !broker.Fenced && broker.ID != n.Settings().NodeID()
	}
	if !slices.ContainsFunc(n.Image().Brokers(), isUnheard) {
		return
	}
	for _, answer := range n.reports.Gather(ctx, clockHistoryName) {
		var history []byte
		if answer.Decode(&history) == nil && n.clock.Adopt(history) == nil {
			n.heardClocks.Store(answer.Broker, true)
		}
	}
}

// Expire runs the retention, expiry and compaction that are due, and returns when
// they are done. It first ends every active segment, which they would pass over.
func (n *Node) Expire(ctx context.Context) error {
	n.adoptPeerClocks(ctx)
	n.replicas.Roll()
	n.replicas.ApplyRetention(ctx)
	n.replicas.ExpireProducers(config.ProducerIDExpirationMs.Duration(n.Settings()))
	n.transactions.ExpireIDs(ctx)
	for n.groups.Expire(); ctx.Err() == nil && n.groups.IsExpiring(ctx); {
		time.Sleep(expiryPoll)
	}
	n.compact(ctx)
	return ctx.Err()
}

// AgeMillis returns the time that has passed since a record's timestamp, without any jumps of the clock.
func (n *Node) AgeMillis(stampMillis int64) int64 {
	return n.clock.Between(stampMillis, n.clock.Now().UnixMilli())
}
