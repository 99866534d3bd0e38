package api

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// The epochs with which a client asks for a session, and for none.
	openingEpoch = 0
	closingEpoch = -1

	// sessionGrace is how long a session may go unused before a new one can take
	// its place.
	sessionGrace = 2 * time.Minute
	// maxSessionPartitions bounds the partitions of all sessions together, at
	// about 200 bytes each. Past it, clients go on with full fetches.
	maxSessionPartitions = 500_000
	// memoryPerSessionPartition is how much of a memory limit it takes to allow one. Each
	// takes several times its own size while its fetch waits.
	memoryPerSessionPartition = 8 << 10
	// followerSlots are beyond the reach of consumers, however many they are.
	followerSlots = 100
)

type fetchKey struct {
	topic topicKey
	index int32
}

// fetchPosition is what a client wants of one partition.
type fetchPosition struct {
	// topicName is what the topic was called when the session last found it.
	topicName string

	key                           fetchKey
	offset, logStart              int64
	maxBytes                      int32
	leaderEpoch, lastFetchedEpoch int32
	told                          watermarks
}

// watermarks is what the client of a session was last told of a partition.
type watermarks struct {
	isKnown                             bool
	highWatermark, lastStable, logStart int64
	forwarded                           string
}

// fetchSession remembers a client's partitions, so that requests and responses
// need carry only what has changed.
type fetchSession struct {
	id         int32
	usesIDs    bool
	isFollower bool
	lastUsed   time.Time
	age        *list.Element
	// charged is the session's share of maxPartitions.
	charged int

	mu        sync.Mutex
	nextEpoch int32
	// order holds each *fetchPosition. One that returns records moves to the
	// back, so that none starves.
	order      list.List
	partitions map[fetchKey]*list.Element
}

// fetchSessions is a broker's sessions. Its lock guards each session's lastUsed,
// age and charged, and is taken after a session's own.
type fetchSessions struct {
	slots, maxPartitions int

	mu   sync.Mutex
	byID map[int32]*fetchSession
	// byAge holds each *fetchSession, the least recently used first.
	byAge      list.List
	partitions int
}

func newFetchSessions(settings *config.Settings) *fetchSessions {
	return &fetchSessions{
		slots:         int(config.MaxIncrementalFetchSessionCacheSlots.Get(settings)),
		maxPartitions: int(min(maxSessionPartitions, settings.MemoryShare(memoryPerSessionPartition))),
		byID:          make(map[int32]*fetchSession),
	}
}

// size returns how many partitions a session has, or 0 if there is no such session.
func (all *fetchSessions) size(id int32) int {
	if id == 0 {
		return 0
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if session := all.byID[id]; session != nil {
		return session.charged
	}
	return 0
}

// fetchRound is one request's use of a session.
type fetchRound struct {
	positions []fetchPosition
	// session is nil if there is none, and has no id yet if the request opens it.
	session *fetchSession
	isFull  bool
}

// begin returns the partitions that a request asks for, by itself or through its
// session. It appends them to positions, which is empty.
func (all *fetchSessions) begin(request *kmsg.FetchRequest, isFollower bool, now time.Time, positions []fetchPosition) (fetchRound, error) {
	usesIDs := request.Version >= 13
	if request.Version < 7 || request.SessionEpoch == openingEpoch || request.SessionEpoch == closingEpoch {
		all.close(request.SessionID)
		if request.Version < 7 || request.SessionEpoch == closingEpoch || !fitsSession(request) {
			return fetchRound{positions: positionsOf(request, positions), isFull: true}, nil
		}
		session := &fetchSession{usesIDs: usesIDs, isFollower: isFollower, nextEpoch: 1}
		return fetchRound{positions: session.update(request, positions), session: session, isFull: true}, nil
	}

	if !fitsSession(request) {
		all.close(request.SessionID)
	}
	session := all.touch(request.SessionID, now)
	if session == nil {
		return fetchRound{}, &errcode.Error{Code: errcode.FetchSessionIDNotFound}
	}
	session.mu.Lock()
	defer session.mu.Unlock()
	switch {
	case request.SessionEpoch != session.nextEpoch:
		return fetchRound{}, &errcode.Error{Code: errcode.InvalidFetchSessionEpoch}
	case usesIDs != session.usesIDs:
		return fetchRound{}, &errcode.Error{Code: errcode.FetchSessionTopicIDError}
	}
	session.nextEpoch = session.nextEpoch%math.MaxInt32 + 1
	positions = session.update(request, positions)
	if len(positions) == 0 {
		all.close(session.id)
		return fetchRound{isFull: true}, nil
	}
	if !all.recharge(session, len(positions)) {
		return fetchRound{}, &errcode.Error{Code: errcode.FetchSessionIDNotFound}
	}
	return fetchRound{positions: positions, session: session}, nil
}

// fitsSession keeps names that are too long for a topic out of sessions, whose
// bound counts partitions and not bytes.
func fitsSession(request *kmsg.FetchRequest) bool {
	const maxNameBytes = 249
	return !slices.ContainsFunc(request.Topics, func(topic kmsg.FetchRequestTopic) bool { return len(topic.Topic) > maxNameBytes })
}

func positionOf(topic *kmsg.FetchRequestTopic, asked *kmsg.FetchRequestTopicPartition) fetchPosition {
	return fetchPosition{
		key:    fetchKey{topicKey{name: topic.Topic, id: topic.TopicID}, asked.Partition},
		offset: asked.FetchOffset, logStart: asked.LogStartOffset, maxBytes: asked.PartitionMaxBytes,
		leaderEpoch: max(asked.CurrentLeaderEpoch, replica.AnyEpoch), lastFetchedEpoch: asked.LastFetchedEpoch,
	}
}

// positionsOf appends the partitions of a request without a session to positions, which is
// empty. As in a session, a partition has the place of its first mention and the values of its last.
func positionsOf(request *kmsg.FetchRequest, positions []fetchPosition) []fetchPosition {
	places := make(map[fetchKey]int)
	for i := range request.Topics {
		topic := &request.Topics[i]
		for j := range topic.Partitions {
			position := positionOf(topic, &topic.Partitions[j])
			if place, isRepeated := places[position.key]; isRepeated {
				positions[place] = position
			} else {
				places[position.key] = len(positions)
				positions = append(positions, position)
			}
		}
	}
	return positions
}

// update takes in a request's changes, and appends all the partitions to positions, in order.
func (s *fetchSession) update(request *kmsg.FetchRequest, positions []fetchPosition) []fetchPosition {
	isNew := s.partitions == nil
	if isNew {
		s.partitions = make(map[fetchKey]*list.Element)
	}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			wanted := positionOf(&topic, &asked)
			if s.partitions[wanted.key] == nil {
				s.partitions[wanted.key] = s.order.PushBack(new(fetchPosition))
			}
			position := valueOf[*fetchPosition](s.partitions[wanted.key])
			wanted.told, wanted.topicName = position.told, position.topicName
			*position = wanted
		}
	}
	for _, topic := range request.ForgottenTopics {
		for _, index := range topic.Partitions {
			key := fetchKey{topicKey{name: topic.Topic, id: topic.TopicID}, index}
			if element := s.partitions[key]; element != nil && !isNew {
				s.order.Remove(element)
				delete(s.partitions, key)
			}
		}
	}
	positions = slices.Grow(positions, s.order.Len())
	for element := s.order.Front(); element != nil; element = element.Next() {
		positions = append(positions, *valueOf[*fetchPosition](element))
	}
	return positions
}

// finish returns the session's id, or zero for none, and reported with the parts
// that the response must carry.
func (all *fetchSessions) finish(round fetchRound, parts []fetchPart, now time.Time, reported []*fetchPart) (int32, []*fetchPart) {
	session := round.session
	if session != nil {
		session.mu.Lock()
		defer session.mu.Unlock()
	}
	for i := range parts {
		if hasNews := session != nil && session.note(&parts[i], !round.isFull); hasNews || round.isFull {
			reported = append(reported, &parts[i])
		}
	}
	if session == nil || (round.isFull && !all.open(session, now)) {
		return 0, reported
	}
	return session.id, reported
}

// note records what the client will know of a partition, and reports whether
// any of it is news.
func (s *fetchSession) note(part *fetchPart, rotate bool) bool {
	element := s.partitions[part.key]
	if element == nil {
		return false // A later request of the session has dropped it.
	}
	position := valueOf[*fetchPosition](element)
	if part.topic != nil {
		position.topicName = part.topic.Name
	}
	told, fetched := &position.told, &part.fetched
	if part.err != nil {
		*told = watermarks{} // So that the end of the error is news as well.
		return true
	}
	hasRecords := fetched.Records.Len() > 0
	if hasRecords && rotate {
		s.order.MoveToBack(element)
	}
	before := *told
	*told = watermarks{isKnown: true, highWatermark: fetched.HighWatermark, lastStable: fetched.LastStable, logStart: fetched.Start, forwarded: part.forwarded}
	return hasRecords || *told != before || part.diverged || part.redirected
}

// open gives a session an id, if there is room for it among those in use.
func (all *fetchSessions) open(session *fetchSession, now time.Time) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	slots := all.slots
	if session.isFollower {
		slots += followerSlots
	}
	for len(all.byID) >= slots || all.partitions+session.order.Len() > all.maxPartitions {
		oldest := all.byAge.Front()
		if oldest == nil || now.Sub(valueOf[*fetchSession](oldest).lastUsed) < sessionGrace {
			return false
		}
		all.drop(valueOf[*fetchSession](oldest))
	}
	// A random id keeps a client from finding another's session after a restart.
	for session.id == 0 || all.byID[session.id] != nil {
		session.id = rand.Int32()
	}
	session.lastUsed, session.age, session.charged = now, all.byAge.PushBack(session), session.order.Len()
	all.byID[session.id] = session
	all.partitions += session.charged
	return true
}

// touch returns a session, if it exists, and counts it as used.
func (all *fetchSessions) touch(id int32, now time.Time) *fetchSession {
	all.mu.Lock()
	defer all.mu.Unlock()
	session := all.byID[id]
	if session != nil {
		session.lastUsed = now
		all.byAge.MoveToBack(session.age)
	}
	return session
}

// recharge counts a session at its new size, or ends it if that is too large.
func (all *fetchSessions) recharge(session *fetchSession, size int) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID[session.id] != session {
		return false
	}
	all.partitions += size - session.charged
	if session.charged = size; all.partitions > all.maxPartitions {
		all.drop(session)
		return false
	}
	return true
}

func (all *fetchSessions) close(id int32) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if session := all.byID[id]; session != nil {
		all.drop(session)
	}
}

func (all *fetchSessions) drop(session *fetchSession) {
	delete(all.byID, session.id)
	all.byAge.Remove(session.age)
	all.partitions -= session.charged
}

func valueOf[T any](element *list.Element) T {
	value, _ := element.Value.(T)
	return value
}
