package consumer

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

// regexInterval is the least time between two scans of all topics for one group.
const regexInterval = time.Second

type regexRefresh struct {
	timer step.Timer
	// notBefore is when the next scan may run.
	notBefore time.Time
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
	e.topicChanges++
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

	after, changed := g.summary.clone(), false
	for _, regex := range slices.Sorted(maps.Keys(g.summary.regexes)) {
		matched := g.match(regex)
		before, wasResolved := g.resolved[regex]
		if isSame := slices.Equal(matched, before); !isSame || !wasResolved {
			g.writeRegex(s, regex, matched)
			after.topics.add(-1, before...)
			after.topics.add(+1, matched...)
			changed = changed || !isSame
		}
	}
	if len(s.Records) > 0 {
		g.advanceEpoch(s, after, changed)
	}
}

func (g *Group) match(regex string) []string {
	compiled, err := compileRegex(regex)
	if err != nil {
		return nil
	}
	var matched []string
	for name := range g.environment.Topics.Names() {
		if matchesWhole(compiled, name) {
			matched = append(matched, name)
		}
	}
	return matched
}
