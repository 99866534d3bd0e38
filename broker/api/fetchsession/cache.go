package fetchsession

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// A client sends initialEpoch to ask for a session, and finalEpoch to fetch without one.
	initialEpoch = 0
	finalEpoch   = -1

	// minIdleTime is how long a session must have been unused before a new one can evict it.
	minIdleTime = 2 * time.Minute
	// maxPartitions limits the partitions of all sessions together, at about 200 bytes each.
	maxPartitions = 500_000
	// memoryPerPartition is how much of --memory-limit it takes to allow one partition. While its
	// fetch waits, a partition takes several times the size of its entry here.
	memoryPerPartition = 8 << 10
	// followerSlots is the number of extra sessions that only followers can use.
	followerSlots = 100
)

var errNotFound = &errcode.Error{Code: errcode.FetchSessionIDNotFound}

// Cache holds the fetch sessions of one broker.
type Cache struct {
	slots, maxPartitions int

	mu   sync.Mutex
	byID map[int32]*session
	// lru holds each *session, the least recently used first.
	lru        list.List
	partitions int
}

// NewCache returns an empty Cache.
func NewCache(settings *config.Settings) *Cache {
	return &Cache{
		slots:         int(config.MaxIncrementalFetchSessionCacheSlots.Get(settings)),
		maxPartitions: int(min(maxPartitions, settings.MemoryShare(memoryPerPartition))),
		byID:          make(map[int32]*session),
	}
}

// Size returns how many partitions a session has, or 0 if there is no such session.
func (c *Cache) Size(id int32) int {
	if id == 0 {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byID[id]; s != nil {
		return s.size
	}
	return 0
}

// Context is one request's use of the Cache, like Kafka's FetchContext.
type Context struct {
	// Positions has the partitions to read.
	Positions []Position
	// session is nil for a fetch without one. It has no id yet if this request creates it.
	session       *session
	isIncremental bool
}

// Begin finds the partitions that a request asks for, directly or through its session. It appends
// them to the empty slice positions.
func (c *Cache) Begin(request *kmsg.FetchRequest, isFollower bool, now time.Time, positions []Position) (Context, error) {
	usesIDs := request.Version >= 13
	if request.Version < 7 || request.SessionEpoch == initialEpoch || request.SessionEpoch == finalEpoch {
		c.close(request.SessionID)
		if request.Version < 7 || request.SessionEpoch == finalEpoch || hasOverlongName(request) {
			return Context{Positions: PositionsOf(request, positions)}, nil
		}
		s := &session{usesIDs: usesIDs, isFollower: isFollower, nextEpoch: 1}
		return Context{Positions: s.update(request, positions), session: s}, nil
	}

	if hasOverlongName(request) {
		c.close(request.SessionID)
	}
	s := c.touch(request.SessionID, now)
	if s == nil {
		return Context{}, errNotFound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case request.SessionEpoch != s.nextEpoch:
		return Context{}, &errcode.Error{Code: errcode.InvalidFetchSessionEpoch}
	case usesIDs != s.usesIDs:
		return Context{}, &errcode.Error{Code: errcode.FetchSessionTopicIDError}
	}
	s.nextEpoch = s.nextEpoch%math.MaxInt32 + 1
	positions = s.update(request, positions)
	if len(positions) == 0 {
		c.close(s.id)
		return Context{}, nil
	}
	if !c.resize(s, len(positions)) {
		return Context{}, errNotFound
	}
	return Context{Positions: positions, session: s, isIncremental: true}, nil
}

// hasOverlongName reports whether a request has a name that is too long for any topic. Such names
// are kept out of sessions, because the Cache limits partitions and not bytes.
func hasOverlongName(request *kmsg.FetchRequest) bool {
	const maxNameBytes = 249
	return slices.ContainsFunc(request.Topics, func(topic kmsg.FetchRequestTopic) bool { return len(topic.Topic) > maxNameBytes })
}

// Finish stores the results of a fetch, which has one for each of its Positions, in any order. It
// calls include for each result that the response must carry, and returns the session id or zero.
func (c *Cache) Finish(fetch Context, now time.Time, resultAt func(i int) Result, include func(i int)) (sessionID int32) {
	s := fetch.session
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	for i := range fetch.Positions {
		hasChanged := s != nil && s.record(resultAt(i), fetch.isIncremental)
		if hasChanged || !fetch.isIncremental {
			include(i)
		}
	}
	if s == nil || (!fetch.isIncremental && !c.add(s, now)) {
		return 0
	}
	return s.id
}

// add gives a new session an id, evicting idle sessions if necessary. It reports whether there was room.
func (c *Cache) add(s *session, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	slots := c.slots
	if s.isFollower {
		slots += followerSlots
	}
	for len(c.byID) >= slots || c.partitions+s.order.Len() > c.maxPartitions {
		oldest := c.lru.Front()
		if oldest == nil || now.Sub(oldest.Value.(*session).lastUsed) < minIdleTime {
			return false
		}
		c.remove(oldest.Value.(*session))
	}
	// Ids are random, so that after a restart a client does not land in another client's session.
	for s.id == 0 || c.byID[s.id] != nil {
		s.id = rand.Int32()
	}
	s.lastUsed, s.lruEntry, s.size = now, c.lru.PushBack(s), s.order.Len()
	c.byID[s.id] = s
	c.partitions += s.size
	return true
}

// touch marks a session as used and returns it, or nil if there is no such session.
func (c *Cache) touch(id int32, now time.Time) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.byID[id]
	if s != nil {
		s.lastUsed = now
		c.lru.MoveToBack(s.lruEntry)
	}
	return s
}

// resize counts a session at its new size, or evicts it if that is over the limit. It reports
// whether the session still exists.
func (c *Cache) resize(s *session, size int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byID[s.id] != s {
		return false
	}
	c.partitions += size - s.size
	s.size = size
	if c.partitions > c.maxPartitions {
		c.remove(s)
		return false
	}
	return true
}

func (c *Cache) close(id int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.byID[id]; s != nil {
		c.remove(s)
	}
}

func (c *Cache) remove(s *session) {
	delete(c.byID, s.id)
	c.lru.Remove(s.lruEntry)
	c.partitions -= s.size
}
