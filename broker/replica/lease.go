package replica

// A leader that is cut off from the cluster does not hear that it has been replaced.
// It can commit nothing, so whatever waits for a commit is safe. These checks are for
// the answers that it would give from its own state alone.

import (
	"slices"
	"time"

	"github.com/minnow/minnow/internal/config"
)

// MayHaveLostLeadership reports whether the controller may have chosen another leader for a
// partition that this broker believes it leads. It is true from before the controller
// would give up on this broker, and also while no controller can be reached at all.
func (p *Partition) MayHaveLostLeadership() bool {
	p.mu.Lock()
	hasFollowers := p.replication != nil
	p.mu.Unlock()
	return hasFollowers && !p.topic.set.Controller.HasSession()
}

// IsCutOff is MayBeReplaced, unless the in-sync followers still fetch in this leader
// epoch. So it stays false while only the controllers are down, at the price of
// turning true up to one broker session after another leader has been chosen.
func (p *Partition) IsCutOff() bool {
	if !p.MayHaveLostLeadership() {
		return false
	}
	session := config.BrokerSessionTimeoutMs.Duration(p.topic.set.Settings())
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.state.ISR) < 2 {
		return true
	}
	return slices.ContainsFunc(p.state.ISR, func(id int32) bool {
		f := p.follower(id)
		return f != nil && time.Since(f.lastFetch) > session
	})
}
