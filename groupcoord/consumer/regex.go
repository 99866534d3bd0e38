package consumer

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
)

// regexInterval is the least time between two scans of all topics for one group.
const regexInterval = time.Second

type regexRefresh struct {
	timer step.Timer
	// notBefore is when the next scan may run.
	notBefore time.Time
	// sights holds, by member, what those with a regex may know of. It is not
	// stored: their heartbeats bring it.
	sights map[string]coord.Sight
}

// compileRegex returns an expression that matches whole topic names only.
func compileRegex(expression string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(expression)
	if err == nil {
		// With this, a match of the whole name is the one that is found.
		compiled.Longest()
	}
	return compiled, err
}

func matchesWhole(compiled *regexp.Regexp, name string) bool {
	span := compiled.FindStringIndex(name)
	return span != nil && span[0] == 0 && span[1] == len(name)
}

// TopicsChanged tells the groups that topics were created, deleted or given more
// partitions. Each looks at its own with its next heartbeat.
func (e *Environment) TopicsChanged(s *step.Step) {
	e.watch.TopicsChanged()
	for _, id := range slices.Sorted(maps.Keys(e.withRegexes)) {
		e.withRegexes[id].scheduleRegexes(s)
	}
}

func (g *Group) scheduleRegexes(s *step.Step) {
	e := g.environment
	if len(g.summary.regexes) == 0 {
		delete(e.withRegexes, g.id)
		return
	}
	if e.withRegexes == nil {
		e.withRegexes = make(map[string]*Group)
	}
	e.withRegexes[g.id] = g
	e.Timers.Set(&g.regexes.timer, s.Now.Monotonic.Add(max(g.regexes.notBefore.Sub(s.Now.Monotonic), 0)))
}

// resolveRegexes matches the members' expressions against all topics. It is a
// step of its own, so that no heartbeat waits for it.
func (g *Group) resolveRegexes(s *step.Step) {
	g.regexes.notBefore = s.Now.Monotonic.Add(regexInterval)
	// If the records are refused, this tries again.
	g.environment.Timers.Set(&g.regexes.timer, g.regexes.notBefore)
	s.Then(func() { g.environment.Timers.Stop(&g.regexes.timer) })

	after, changed, sights := g.summary.clone(), false, g.sightsByRegex()
	for _, regex := range slices.Sorted(maps.Keys(g.summary.regexes)) {
		if g.environment.HasACLs && len(sights[regex]) == 0 {
			continue // The next heartbeat of a subscriber brings another scan.
		}
		matched := g.match(regex, sights[regex])
		before, wasResolved := g.resolved[regex]
		if isSame := slices.Equal(matched, before); !isSame || !wasResolved {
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

func (g *Group) noteSight(s *step.Step, memberID string, sight coord.Sight) {
	if g.regexes.sights[memberID] == sight {
		return
	}
	if g.regexes.sights == nil {
		g.regexes.sights = make(map[string]coord.Sight)
	}
	g.regexes.sights[memberID] = sight
	g.scheduleRegexes(s)
}

// sightsByRegex returns the distinct sights of each regex's subscribers, and
// forgets those of members that have none any more.
func (g *Group) sightsByRegex() map[string][]coord.Sight {
	byRegex := make(map[string][]coord.Sight)
	for id, sight := range g.regexes.sights {
		if m := g.members[id]; m == nil || m.regex == "" {
			delete(g.regexes.sights, id)
		} else if !slices.Contains(byRegex[m.regex], sight) {
			byRegex[m.regex] = append(byRegex[m.regex], sight)
		}
	}
	return byRegex
}

// match returns the topics that all the sights see, since any of the subscribers
// may be assigned any of them.
func (g *Group) match(regex string, sights []coord.Sight) []string {
	compiled, err := compileRegex(regex)
	if err != nil {
		return nil
	}
	var matched []string
	for name := range g.environment.Topics.Names() {
		if matchesWhole(compiled, name) && !slices.ContainsFunc(sights, func(sight coord.Sight) bool { return !sight.Sees(name) }) {
			matched = append(matched, name)
		}
	}
	return matched
}
