package link

import (
	"math/rand/v2"
	"time"

	"github.com/minnow/minnow/internal/platform/backoff"
)

// The delay before reconnecting doubles from minReconnectDelay. With work waiting it stops
// at MaxReconnectDelay. With none it goes on to MaxIdleDelay, to save traffic on a metered link.
const (
	minReconnectDelay = 250 * time.Millisecond
	MaxReconnectDelay = 30 * time.Second
	MaxIdleDelay      = time.Hour
)

// NewBackoff returns the delays between attempts to reconnect. Pass each to [Jitter].
func NewBackoff() backoff.Backoff { return backoff.Backoff{Min: minReconnectDelay, Max: MaxIdleDelay} }

// Jitter returns between half and all of a delay. That keeps many sites from reconnecting
// at once, and two brokers from fencing each other in step.
func Jitter(delay time.Duration) time.Duration { return delay/2 + rand.N(delay/2) }
