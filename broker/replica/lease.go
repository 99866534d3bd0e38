package replica

// A leader that is cut off from the cluster does not learn that it has been replaced. It cannot commit
// anything, so requests that wait for a commit are safe. The checks in this file are for requests that
// it would answer from its own state alone, which may be stale.

import (
	"slices"
	"time"

	"github.com/minnow/minnow/internal/config"
)

// MayHaveLostLeadership reports whether the controller may have elected another leader. It turns true
// before the controller would fence this broker, and is also true while no controller is reachable.
func (p *Partition) MayHaveLostLeadership() bool {
	p.mu.Lock()
	hasFollowers := p.replication != nil
	p.mu.Unlock()
	return hasFollowers && !p.topic.set.Controller.HasSession()
}

// IsCutOff is like MayHaveLostLeadership, but is false while the in-sync followers keep fetching. So
// it stays false when only the controllers are down. The price is that it may turn true up to one
// broker session timeout after another leader was elected.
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
