package replica

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// fetchSession is a follower's side of an incremental fetch session (KIP-227). It remembers what was
// last requested for each partition, so that a request lists only the partitions that have changed.
type fetchSession struct {
	// id is assigned by the leader. With an epoch of zero, it names the old session that a full request
	// replaces.
	id, epoch  int32
	partitions map[protocol.TopicIDPartition]*sessionPartition
	// round counts requests. A partition with an older round was left out of the latest request.
	round uint64
}

type sessionPartition struct {
	target *target
	round  uint64
	fetchPosition
}

// fetchPosition is what a Fetch request says about one partition.
type fetchPosition struct {
	start, end             int64
	leaderEpoch, lastEpoch int32
	maxBytes               int32
}

// reset makes the next request a full one.
func (s *fetchSession) reset() { s.epoch, s.partitions = 0, nil }

// request returns the next request for targets, or nil if none can be fetched.
func (s *fetchSession) request(targets []*target, maxBytes int32) *kmsg.FetchRequest {
	if s.partitions == nil {
		s.partitions = make(map[protocol.TopicIDPartition]*sessionPartition)
	}
	s.round++
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.SessionID, request.SessionEpoch = request.MaxVersion(), s.id, s.epoch
	included := 0
	for _, t := range targets {
		p := t.partition
		offsets := p.log.Offsets()
		if p.currentRole() != following || p.needsSync(offsets) {
			continue
		}
		included++
		now := fetchPosition{start: offsets.Start, end: offsets.End, leaderEpoch: t.epoch, lastEpoch: p.epochToCheck(offsets.End), maxBytes: maxBytes}
		before := s.partitions[p.Key()]
		if before == nil || before.fetchPosition != now {
			before = &sessionPartition{fetchPosition: now}
			s.partitions[p.Key()] = before
			addToFetch(request, p.Key(), now)
		}
		before.target, before.round = t, s.round
	}
	if included == 0 {
		s.reset()
		return nil
	}
	if included < len(s.partitions) {
		s.forgetOthers(request)
	}
	return request
}

func addToFetch(request *kmsg.FetchRequest, key protocol.TopicIDPartition, at fetchPosition) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.PartitionMaxBytes = key.Partition, at.maxBytes
	partition.LogStartOffset, partition.FetchOffset = at.start, at.end
	partition.CurrentLeaderEpoch, partition.LastFetchedEpoch = at.leaderEpoch, at.lastEpoch
	if last := len(request.Topics) - 1; last < 0 || request.Topics[last].TopicID != key.TopicID {
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{TopicID: key.TopicID})
	}
	last := &request.Topics[len(request.Topics)-1]
	last.Partitions = append(last.Partitions, partition)
}

// forgetOthers removes from the session the partitions that this round left out.
func (s *fetchSession) forgetOthers(request *kmsg.FetchRequest) {
	for key, before := range s.partitions {
		if before.round != s.round {
			delete(s.partitions, key)
			request.ForgottenTopics = append(request.ForgottenTopics,
				kmsg.FetchRequestForgottenTopic{TopicID: key.TopicID, Partitions: []int32{key.Partition}})
		}
	}
}

// advance moves to the next session epoch after a response. An id of zero means that the leader has
// declined to create a session.
func (s *fetchSession) advance(id int32) {
	s.id = id
	if id == 0 {
		s.reset()
	} else {
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
}
