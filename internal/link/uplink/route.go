package uplink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/internal/platform/backoff"
)

// Uplinks that form a loop would copy a record for ever. They detect loops without adding
// anything to records. Before it sends, an uplink fetches its upstream's route: the settings of
// that cluster's uplink and of every uplink after it. If the route leads back to this cluster,
// the uplink applies each hop's topic filter and prefix to each topic's name, and stops the
// topics that would come back. Two clusters can still send each other different topics.
//
// An uplink that is asked for its route fetches its own upstream's route again. So a newly added
// uplink becomes known around a ring even while no records flow.
const (
	// maxHops bounds a route, and so the rings that are found.
	maxHops = 32
	// minRouteInterval is the least time between two fetches of the route.
	minRouteInterval = time.Second
	// maxRouteWaits is how often a session refetches an incomplete route before it forwards
	// anyway. A later uplink in the route may be offline for weeks.
	maxRouteWaits = 3
	// loopRetryInterval is how often the route is fetched while it has a loop, to notice that the loop is gone.
	loopRetryInterval = time.Minute

	// unnamedCluster stands for the id of an upstream that has none.
	unnamedCluster = "(no id)"
	// sampleTopic is a made-up name, used to test whether a topic that is created later would loop.
	sampleTopic       = "new-topic"
	maxTopicNameBytes = 249
)

// hop is one cluster's uplink.
type hop struct {
	ClusterID string `json:"clusterId"`
	// UpstreamID is empty until the uplink has reached its upstream, or while it is unknown whether the cluster has an uplink.
	UpstreamID     string   `json:"upstreamId"`
	TopicPrefix    string   `json:"topicPrefix"`
	Topics         []string `json:"topics"`
	TopicsExclude  []string `json:"topicsExclude"`
	PositionsTopic string   `json:"positionsTopic"`
}

// route is a cluster's uplink, and those that its records then pass through.
type route []hop

func (u *uplink) ownHop(upstreamID string) hop {
	settings := u.node.Settings()
	return hop{
		ClusterID: u.node.Image().ClusterID(), UpstreamID: upstreamID, TopicPrefix: config.UplinkTopicPrefix.Get(settings),
		Topics: config.UplinkTopics.Get(settings), TopicsExclude: config.UplinkTopicsExclude.Get(settings), PositionsTopic: config.UplinkPositionsTopic.Get(settings),
	}
}

// isComplete reports whether the route is known to its end.
func (r route) isComplete() bool { return r[len(r)-1].UpstreamID != "" }

// isRing reports whether the route leads back to its first cluster. Records loop only if the topic
// filters around such a ring also let them through.
func (r route) isRing() bool { return r[len(r)-1].UpstreamID == r[0].ClusterID }

// followedBy adds the upstream's route, up to the first cluster that comes twice.
func (r route) followedBy(further route) route {
	for _, next := range further {
		if len(r) == maxHops || slices.ContainsFunc(r, func(h hop) bool { return h.ClusterID == next.ClusterID }) {
			break
		}
		r = append(r, next)
	}
	return r
}

// loopFinder returns a function that says whether a topic's records would loop for ever.
func (r route) loopFinder() func(topic string) bool {
	never := func(string) bool { return false }
	if !r.isRing() {
		return never
	}
	filters := make([]config.TopicFilter, len(r))
	for i, h := range r {
		filters[i] = config.NewTopicFilter(h.Topics, h.TopicsExclude, h.PositionsTopic)
	}
	return func(topic string) bool {
		// With prefixes the name grows on each pass around the ring, and copying ends only when it is too long.
		for len(topic) <= maxTopicNameBytes {
			before := topic
			for i, h := range r {
				if !filters[i].Matches(topic) {
					return false
				}
				topic = h.TopicPrefix + topic
			}
			if topic == before {
				break
			}
		}
		return true
	}
}

func (r route) describeLoop() string {
	var clusters []string
	for _, h := range r {
		clusters = append(clusters, fmt.Sprintf("%.100s", h.ClusterID))
	}
	return fmt.Sprintf("the uplinks of the clusters %s form a loop, in which records would be copied for ever: remove one, or narrow its %s or %s",
		strings.Join(clusters, ", "), config.UplinkTopics, config.UplinkTopicsExclude)
}

// serveRoute answers an uplink that forwards to this cluster.
func (u *uplink) serveRoute(context.Context) (any, error) {
	var known route
	u.locked(func() {
		known = u.route
		// Each pass of requests around a ring tells one more member that it is in a ring. After
		// enough passes for all of them, stop passing the requests on.
		isRingKnown := known.isRing() && time.Since(u.routeChangedAt) > 2*time.Duration(len(known))*minRouteInterval
		u.isRouteWanted = u.upstreamHasReports && !isRingKnown
	})
	select {
	case u.wake <- struct{}{}:
	default:
	}
	return known, nil
}

// routeDueAt returns when to ask for the route even if there is nothing to send, or zero for never.
func (u *uplink) routeDueAt() (due time.Time) {
	u.locked(func() {
		if u.isRouteWanted {
			due = u.routeAskedAt.Add(minRouteInterval)
		} else if u.summary.Loop != "" {
			due = u.routeAskedAt.Add(loopRetryInterval)
		} else if u.routeRetryDelay > 0 {
			due = u.routeAskedAt.Add(u.routeRetryDelay)
		}
	})
	return due
}

func (u *uplink) isRouteDue() bool {
	due := u.routeDueAt()
	return !due.IsZero() && !time.Now().Before(due)
}

// openRoute learns the route at the start of a session.
func (s *session) openRoute(ctx context.Context) error {
	for waits := 0; ; waits++ {
		knownHops := len(s.route)
		if err := s.fetchRoute(ctx); err != nil {
			return err
		}
		if len(s.route) > knownHops {
			waits = 0 // Uplinks that start together learn one more hop with each fetch.
		}
		if s.route.isComplete() || waits == maxRouteWaits || backoff.Sleep(ctx, minRouteInterval) != nil {
			return nil
		}
	}
}

// refreshRoute keeps the route up to date during a session.
func (s *session) refreshRoute(ctx context.Context) error {
	// An uplink further on can close a ring at any moment, once it reaches its upstream.
	isStale := time.Since(s.routeAskedAt) > describeInterval || !s.route.isComplete() && time.Since(s.routeAskedAt) > 10*minRouteInterval
	if s.isRouteDue() || isStale && s.upstreamHasReports {
		return s.fetchRoute(ctx)
	}
	return nil
}

func (s *session) fetchRoute(ctx context.Context) error {
	s.locked(func() {
		// The upstream may be asking for this route at the same moment, and needs to see its own id.
		// Add an incomplete hop for the upstream, so that other uplinks do not assume that the route ends there.
		if s.route[0].UpstreamID != s.upstreamID {
			s.route = route{s.ownHop(s.upstreamID), {ClusterID: s.upstreamID}}
		}
		s.isRouteWanted = false
	})
	response, err := link.Request[*kmsg.DescribeClusterResponse](ctx, s.timeout, s.client, report.NewRequest(report.UplinkRouteName))
	if err != nil && !link.IsMissingAPI(err) {
		return fmt.Errorf("asking where the upstream forwards to: %w", err)
	}
	var answers []report.Answer
	if err == nil {
		answers, err = report.Answers(response)
	}
	learned := route{s.ownHop(s.upstreamID)}.followedBy(furthestRoute(answers))
	s.locked(func() {
		if !slices.EqualFunc(s.route, learned, func(a, b hop) bool { return a.UpstreamID == b.UpstreamID }) {
			s.routeChangedAt = time.Now()
		}
		s.route, s.upstreamHasReports = learned, err == nil || errors.Is(err, report.ErrUnknown)
	})
	s.routeAskedAt, s.loops = time.Now(), learned.loopFinder()
	s.routeRetryDelay = s.routeRetries.Next()
	if learned.isComplete() {
		s.routeRetryDelay = 0
		s.routeRetries.Reset()
	}
	s.stopLoops()
	return nil
}

// furthestRoute picks the longest route that the upstream's brokers report. An idle broker may report a stale one.
func furthestRoute(answers []report.Answer) (furthest route) {
	for _, answer := range answers {
		var r route
		if answer.Decode(&r) == nil && len(r) > 0 && (len(r) > len(furthest) || len(r) == len(furthest) && r.isComplete()) {
			furthest = r
		}
	}
	return furthest
}

// stopLoops stops the sources whose records would loop, and lets the others go on.
func (u *uplink) stopLoops() {
	loop := ""
	if u.loops(sampleTopic) {
		loop = u.route.describeLoop()
	}
	for _, src := range u.sources {
		cause := problem{}
		if u.loops(src.Topic) {
			loop = u.route.describeLoop()
			cause = problem{reason: loop, isStop: true, since: time.Now()}
		}
		if cause.reason != src.loop.reason {
			u.locked(func() { src.loop = cause })
		}
	}
	if loop != "" && loop != u.summary.Loop {
		u.noteEvent(EventLoop, "", wholeTopic, loop)
	}
	u.locked(func() { u.summary.Loop = loop })
}
