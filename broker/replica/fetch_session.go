package replica

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// fetchSession is a follower's side of a fetch session: it remembers what the
// leader has been asked, so that a request carries only what has changed.
type fetchSession struct {
	// id is the leader's name for the session. With an epoch of zero it only tells
	// the leader which session a full request replaces.
	id, epoch int32
	asked     map[protocol.TopicIDPartition]*asked
	// round counts requests, to find the partitions that the latest left out.
	round uint64
}

type asked struct {
	target *target
	round  uint64
	position
}

// position is where a follower's log stands.
type position struct {
	start, end             int64
	leaderEpoch, lastEpoch int32
	maxBytes               int32
}

// reset makes the next request a full one.
func (s *fetchSession) reset() { s.epoch, s.asked = 0, nil }

// request returns the next request for targets, or nil if none can be fetched.
func (s *fetchSession) request(targets []*target, maxBytes int32) *kmsg.FetchRequest {
	if s.asked == nil {
		s.asked = make(map[protocol.TopicIDPartition]*asked)
	}
	s.round++
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.SessionID, request.SessionEpoch = request.MaxVersion(), s.id, s.epoch
	included := 0
	for _, t := range targets {
		p := t.partition
		offsets := p.log.Offsets()
		if p.currentRole() != following || p.owesSync(offsets) {
			continue
		}
		included++
		now := position{start: offsets.Start, end: offsets.End, leaderEpoch: t.epoch, lastEpoch: p.epochToCheck(offsets.End), maxBytes: maxBytes}
		before := s.asked[p.Key()]
		if before == nil || before.position != now {
			before = &asked{position: now}
			s.asked[p.Key()] = before
			addToFetch(request, p.Key(), now)
		}
		before.target, before.round = t, s.round
	}
	if included == 0 {
		s.reset()
		return nil
	}
	if included < len(s.asked) {
		s.forgetOthers(request)
	}
	return request
}

func addToFetch(request *kmsg.FetchRequest, key protocol.TopicIDPartition, at position) {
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

// forgetOthers takes the partitions that this round left out off the session.
func (s *fetchSession) forgetOthers(request *kmsg.FetchRequest) {
	for key, before := range s.asked {
		if before.round != s.round {
			delete(s.asked, key)
			request.ForgottenTopics = append(request.ForgottenTopics,
				kmsg.FetchRequestForgottenTopic{TopicID: key.TopicID, Partitions: []int32{key.Partition}})
		}
	}
}

// answered takes the session id of a response that has been taken in. Zero means
// that the leader has declined the session.
func (s *fetchSession) answered(id int32) {
	if s.id = id; id == 0 {
		s.reset()
	} else {
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
}
