package consumer

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
)

// A group matches its members' regular expressions in scans. A scan looks at all topics only if
// a subscription is new or its subscribers' rights have changed. Otherwise it looks only at the
// topics that were created or deleted since the last one. A long scan takes many short steps,
// because heartbeats and metadata commits wait while a step runs.
const (
	// regexInterval is the least time between the starts of two scans for one group.
	regexInterval = time.Second
	// scanStepWork is the work of one step, in characters times an expression's size: some 10 ms.
	scanStepWork = 1_000_000
	scanPause    = 10 * time.Millisecond
	// maxChangedTopics is how many names a group keeps for its next scan, before it settles for a scan of all.
	maxChangedTopics = 1000
)

type regexRefresh struct {
	timer step.Timer
	// notBefore is when the next scan may start, and next is what it must look at.
	notBefore time.Time
	next      scope
	// scan is nil unless one is under way.
	scan *scan
	// sights holds, by member, what those with a regex may know of. It is not
	// stored: their heartbeats bring it.
	sights map[string]coord.TopicAuthorizer
}

// scope is all topics, or only the ones that have changed.
type scope struct {
	isAll   bool
	changed []string
}

type scan struct {
	scope
	sights map[string][]coord.TopicAuthorizer
	// remaining has the expressions that are not done. The first has seen the names up to lastName.
	remaining []string
	lastName  string
	matched   map[string][]string
}

// TopicsChanged tells the groups that topics were created, deleted or given more
// partitions, and names the first two kinds. Each group looks at its own with its next heartbeat.
func (e *Environment) TopicsChanged(s *step.Step, names []string) {
	e.watch.TopicsChanged()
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

// scheduleRegexes has the group match its expressions against all topics.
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
		e.Timers.Set(&g.regexes.timer, s.Now.Monotonic.Add(max(g.regexes.notBefore.Sub(s.Now.Monotonic), 0)))
	}
}

// resolveRegexes takes one step of a scan, and after the last stores what it found.
func (g *Group) resolveRegexes(s *step.Step) {
	refresh, timers := &g.regexes, g.environment.Timers
	if refresh.scan == nil {
		refresh.notBefore = s.Now.Monotonic.Add(regexInterval)
		refresh.scan, refresh.next = g.newScan(refresh.next), scope{}
	}
	if !refresh.scan.advance(g.environment.Topics) {
		timers.Set(&refresh.timer, s.Now.Monotonic.Add(scanPause))
		return
	}
	found, next := refresh.scan.matched, refresh.next

	// If the records are refused, this starts again.
	refresh.scan, refresh.next = nil, scope{isAll: true}
	timers.Set(&refresh.timer, refresh.notBefore)
	s.Then(func() {
		if refresh.next = next; !next.isAll && len(next.changed) == 0 {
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
	started := &scan{scope: wanted, sights: g.sightsByRegex(), matched: make(map[string][]string)}
	for _, regex := range slices.Sorted(maps.Keys(g.summary.regexes)) {
		if g.environment.HasACLs && len(started.sights[regex]) == 0 {
			continue // The next heartbeat of a subscriber brings another scan.
		}
		started.remaining, started.matched[regex] = append(started.remaining, regex), nil
		if !wanted.isAll {
			started.matched[regex] = slices.DeleteFunc(slices.Clone(g.resolved[regex]), isChanged)
		}
	}
	return started
}

// advance does one step's work, and reports whether the scan is done. An expression matches the
// topics that all its subscribers see, since any of them may be assigned any of the topics.
func (c *scan) advance(topics Topics) (isDone bool) {
	const compileWork = 100 // as many characters
	for work := 0; len(c.remaining) > 0; c.remaining, c.lastName = c.remaining[1:], "" {
		if work >= scanStepWork {
			return false
		}
		regex := c.remaining[0]
		compiled, err := compileRegex(regex)
		if err != nil {
			continue
		}
		work += compileWork * compiled.size
		for name := range c.names(topics) {
			if name <= c.lastName {
				continue
			}
			if compiled.matches(name) && !slices.ContainsFunc(c.sights[regex], func(sight coord.TopicAuthorizer) bool { return !sight.Sees(name) }) {
				c.matched[regex] = append(c.matched[regex], name)
			}
			if c.lastName, work = name, work+len(name)*compiled.size; work >= scanStepWork {
				return false
			}
		}
		slices.Sort(c.matched[regex])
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

func (g *Group) noteSight(s *step.Step, memberID string, sight coord.TopicAuthorizer) {
	if g.regexes.sights[memberID] == sight {
		return
	}
	if g.regexes.sights == nil {
		g.regexes.sights = make(map[string]coord.TopicAuthorizer)
	}
	g.regexes.sights[memberID] = sight
	g.scheduleRegexes(s)
}

// sightsByRegex returns the distinct sights of each regex's subscribers, and
// forgets those of members that have none any more.
func (g *Group) sightsByRegex() map[string][]coord.TopicAuthorizer {
	byRegex := make(map[string][]coord.TopicAuthorizer)
	for id, sight := range g.regexes.sights {
		if m := g.members[id]; m == nil || m.regex == "" {
			delete(g.regexes.sights, id)
		} else if !slices.Contains(byRegex[m.regex], sight) {
			byRegex[m.regex] = append(byRegex[m.regex], sight)
		}
	}
	return byRegex
}
