package consumer

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/protocol"
)

func TestCostlyExpressionsAreRefusedAndOrdinaryOnesAreNot(t *testing.T) {
	names := make([]string, 500)
	for i := range names {
		names[i] = fmt.Sprintf("%d-orders-and-payments", i)
	}
	for expression, refusal := range map[string]string{
		`[a-zA-Z0-9._-]{1,249}`:          "",
		`(?i)\p{L}+-\d{4}(\.v\d{1,3})?`:  "",
		strings.Join(names, "|"):         "",
		strings.Repeat(".{0,1000}", 300): "counted repeats",
		"(" + names[0] + "){1000}":       "counted repeats",
		strings.Repeat(`\pL`, 1000):      "Unicode",
		strings.Repeat(".?", 8000):       "2000 operators",
		strings.Repeat(".", 20_000):      "20000 bytes",
	} {
		if _, err := compileRegex(expression); (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%.40s: got %v, want %q", expression, err, refusal)
		}
	}
}

// topicList counts how often all its names are asked for.
type topicList struct {
	Topics
	names []string
	walks int
}

func (l *topicList) Names() iter.Seq[string] {
	l.walks++
	return slices.Values(l.names)
}

func (l *topicList) Lookup(name string) (id protocol.TopicID, partitions int) {
	if slices.Contains(l.names, name) {
		partitions = 1
	}
	return id, partitions
}

func TestAScanOfAllTopicsTakesManyStepsAndLaterOnesSeeOnlyChanges(t *testing.T) {
	const regex = ".*-1[0-9]{3}7-orders.*"
	topics := &topicList{}
	var want []string
	for i := range 20_000 {
		topics.names = append(topics.names, fmt.Sprintf("tenant-%05d-orders", i))
		if i >= 10_000 && i%10 == 7 {
			want = append(want, topics.names[i])
		}
	}
	g := &Group{environment: &Environment{}, summary: newSummary()}
	g.summary.regexes[regex] = 1
	all, steps := g.newScan(scope{isAll: true}), 1
	for ; !all.advance(topics); steps++ {
	}
	if !slices.Equal(all.matched[regex], want) || steps < 5 {
		t.Fatalf("matched %d topics in %d steps", len(all.matched[regex]), steps)
	}

	g.resolved = all.matched
	topics.names, topics.walks = append(slices.DeleteFunc(topics.names, func(name string) bool { return name == want[0] }), "a-10007-orders", "other"), 0
	changes := g.newScan(scope{changed: []string{"other", want[0], "a-10007-orders", want[1]}})
	want[0] = "a-10007-orders"
	if !changes.advance(topics) || topics.walks > 0 || !slices.Equal(changes.matched[regex], want) {
		t.Errorf("matched %d topics after %d walks of all", len(changes.matched[regex]), topics.walks)
	}
}
