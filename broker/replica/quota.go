package replica

import (
	"math"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
)

// quota limits the rate at which throttled replicas are copied (KIP-73). A transfer may overdraw the
// credit, and the next one waits until it is back at zero. So a batch that is larger than one second's
// quota still gets through.
type quota struct {
	mu sync.Mutex
	// credit is in bytes, and at most a second's worth.
	credit  float64
	updated time.Time
}

func (q *quota) spend(bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.credit -= float64(bytes)
}

// delay returns how long the next transfer must wait.
func (q *quota) delay(bytesPerSecond int64, now time.Time) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	rate := float64(max(bytesPerSecond, 1))
	q.credit = min(q.credit+rate*max(now.Sub(q.updated).Seconds(), 0), rate)
	q.updated = now
	if q.credit >= 0 {
		return 0
	}
	return time.Duration(math.Min(-q.credit/rate, time.Hour.Seconds()) * float64(time.Second))
}

// isThrottledHere reports whether this follower must wait for its broker's quota. An in-sync follower
// uses up quota, but never waits.
func (p *Partition) isThrottledHere() bool {
	nodeID := p.topic.set.NodeID
	return p.Config().FollowerThrottled.Contains(p.index, nodeID) && !p.isInSync(nodeID)
}

// IsThrottled reports whether the leader must send a follower nothing for now.
func (p *Partition) IsThrottled(replicaID int32) bool {
	set := p.topic.set
	return p.Config().LeaderThrottled.Contains(p.index, set.NodeID) && !p.isInSync(replicaID) &&
		set.leaderQuota.delay(config.LeaderReplicationThrottledRate.Get(set.Settings()), time.Now()) > 0
}
