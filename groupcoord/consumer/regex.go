package consumer

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
)

// A group resolves its members' regex subscriptions by scanning topic names. A scan covers all
// topics only if a regex is new or its subscribers' ACLs have changed. Otherwise it covers only
// the topics created or deleted since the last scan. A long scan is split into short steps,
// because heartbeats and metadata commits wait while a step runs.
const (
	// regexInterval is the least time between the starts of two scans for one group.
	regexInterval = time.Second
	// scanStepWork limits one step to about 10 ms. Its unit is characters of topic names times
	// the size of the regex.
	scanStepWork = 1_000_000
	scanPause    = 10 * time.Millisecond
	// maxChangedTopics is how many changed topic names a group remembers. Past it, the next
	// scan covers all topics.
	maxChangedTopics = 1000
)

type regexRefresh struct {
	timer step.Timer
	// notBefore is the earliest start of the next scan, and next is the topics that it must
	// cover.
	notBefore time.Time
	next      scope
	// scan is nil unless one is under way.
	scan *scan
	// authorizers holds the topic access of each member that has a regex. It is not stored,
	// because every heartbeat provides it.
	authorizers map[string]coord.TopicAuthorizer
}

// scope is all topics, or only the ones that have changed.
type scope struct {
	isAll   bool
	changed []string
}

type scan struct {
	scope
	authorizers map[string][]coord.TopicAuthorizer
	// remaining holds the regexes that are not finished. The first has been matched against the
	// names up to lastName.
	remaining []string
	lastName  string
	matched   map[string][]string
}

// TopicsChanged reports that topics were created, deleted or given more partitions. names lists
// the created and deleted ones. Each group checks its subscribed topics on its next heartbeat.
func (e *Environment) TopicsChanged(s *step.Step, names []string) {
	e.topicChanges.TopicsChanged()
	if len(names) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(e.withRegexes)) {
		g := e.withRegexes[id]
		if next := &g.regexes.next; next.isAll || len(next.changed)+len(names) > maxChangedTopics {
			*next = scope{isAll: true}
		} else {
			next.changed = append(next.changed, names...)
		}
		g.scheduleScan(s)
	}
}

// scheduleRegexes schedules a scan of all topics.
func (g *Group) scheduleRegexes(s *step.Step) {
	g.regexes.next = scope{isAll: true}
	g.scheduleScan(s)
}

func (g *Group) scheduleScan(s *step.Step) {
	e := g.environment
	if len(g.summary.regexes) == 0 {
		delete(e.withRegexes, g.id)
		return
	}
	if e.withRegexes == nil {
		e.withRegexes = make(map[string]*Group)
	}
	e.withRegexes[g.id] = g
	if g.regexes.scan == nil {
		e.Timers.SetAfter(s, &g.regexes.timer, max(g.regexes.notBefore.Sub(s.Now.Monotonic), 0))
	}
}

// resolveRegexes runs one step of a scan. After the last step it writes the results.
func (g *Group) resolveRegexes(s *step.Step) {
	refresh, timers := &g.regexes, g.environment.Timers
	if refresh.scan == nil {
		refresh.notBefore = s.Now.Monotonic.Add(regexInterval)
		refresh.scan, refresh.next = g.newScan(refresh.next), scope{}
	}
	if !refresh.scan.advance(g.environment.Topics) {
		timers.SetAfter(s, &refresh.timer, scanPause)
		return
	}
	found, next := refresh.scan.matched, refresh.next

	// Schedule a full scan in case the journal rejects the records. The follow-up cancels it.
	refresh.scan, refresh.next = nil, scope{isAll: true}
	timers.Set(&refresh.timer, refresh.notBefore)
	s.Then(func() {
		refresh.next = next
		if !next.isAll && len(next.changed) == 0 {
			timers.Stop(&refresh.timer)
		}
	})

	after, changed := g.summary.clone(), false
	for _, regex := range slices.Sorted(maps.Keys(found)) {
		matched := found[regex]
		before, wasResolved := g.resolved[regex]
		if isSame := slices.Equal(matched, before); g.summary.regexes[regex] > 0 && (!isSame || !wasResolved) {
			g.writeRegex(s, regex, matched)
			after.topics.add(-1, before...)
			after.topics.add(+1, matched...)
			changed = changed || !isSame
		}
	}
	if len(s.Records) > 0 {
		g.plan.AdvanceEpoch(s, after.subscribed(), changed)
	}
}

func (g *Group) newScan(wanted scope) *scan {
	slices.Sort(wanted.changed)
	wanted.changed = slices.Compact(wanted.changed)
	isChanged := func(name string) bool {
		_, found := slices.BinarySearch(wanted.changed, name)
		return found
	}
	started := &scan{scope: wanted, authorizers: g.authorizersByRegex(), matched: make(map[string][]string)}
	for _, regex := range slices.Sorted(maps.Keys(g.summary.regexes)) {
		if g.environment.HasACLs && len(started.authorizers[regex]) == 0 {
			continue // A subscriber's next heartbeat will schedule another scan.
		}
		started.remaining, started.matched[regex] = append(started.remaining, regex), nil
		if !wanted.isAll {
			started.matched[regex] = slices.DeleteFunc(slices.Clone(g.resolved[regex]), isChanged)
		}
	}
	return started
}

// advance does one step's work, and reports whether the scan is finished. A regex matches only
// the topics that all its subscribers may describe, because any of them may be assigned any of
// its topics.
func (s *scan) advance(topics Topics) (isDone bool) {
	const compileWork = 100 // Compiling costs about as much as matching 100 characters.
	for work := 0; len(s.remaining) > 0; s.remaining, s.lastName = s.remaining[1:], "" {
		if work >= scanStepWork {
			return false
		}
		regex := s.remaining[0]
		compiled, err := compileRegex(regex)
		if err != nil {
			continue
		}
		work += compileWork * compiled.size
		for name := range s.names(topics) {
			if name <= s.lastName {
				continue
			}
			if compiled.matches(name) && !slices.ContainsFunc(s.authorizers[regex], func(authorizer coord.TopicAuthorizer) bool { return !authorizer.Sees(name) }) {
				s.matched[regex] = append(s.matched[regex], name)
			}
			s.lastName, work = name, work+len(name)*compiled.size
			if work >= scanStepWork {
				return false
			}
		}
		slices.Sort(s.matched[regex])
	}
	return true
}

// names yields, in order, the topics of the scope that exist.
func (s scope) names(topics Topics) iter.Seq[string] {
	if s.isAll {
		return topics.Names()
	}
	return func(yield func(string) bool) {
		for _, name := range s.changed {
			if _, partitions := topics.Lookup(name); partitions > 0 && !yield(name) {
				return
			}
		}
	}
}

func (g *Group) setAuthorizer(s *step.Step, memberID string, authorizer coord.TopicAuthorizer) {
	if g.regexes.authorizers[memberID] == authorizer {
		return
	}
	if g.regexes.authorizers == nil {
		g.regexes.authorizers = make(map[string]coord.TopicAuthorizer)
	}
	g.regexes.authorizers[memberID] = authorizer
	g.scheduleRegexes(s)
}

// authorizersByRegex returns the distinct authorizers of each regex's subscribers. It also
// deletes the authorizers of members that have left or no longer have a regex.
func (g *Group) authorizersByRegex() map[string][]coord.TopicAuthorizer {
	byRegex := make(map[string][]coord.TopicAuthorizer)
	for id, authorizer := range g.regexes.authorizers {
		if m := g.members[id]; m == nil || m.regex == "" {
			delete(g.regexes.authorizers, id)
		} else if !slices.Contains(byRegex[m.regex], authorizer) {
			byRegex[m.regex] = append(byRegex[m.regex], authorizer)
		}
	}
	return byRegex
}
