package differential

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/differential/transcript"
	"github.com/minnow/minnow/integration/harness"
)

var (
	replyTimeout = flag.Duration("reply-timeout", time.Minute, "how long to wait for a reply or a condition")
	showSteps    = flag.Bool("steps", false, "log every request with Kafka's reply")
)

// scenario is a sequence of requests that both brokers must answer alike.
type scenario struct {
	name string
	play func(*session)

	// across repeats the scenario until each of these APIs has gone out in every
	// version that both brokers serve. They go from oldest to newest together.
	across []kmsg.Key
	// versions fixes the versions of other APIs. The default is the newest.
	versions map[kmsg.Key]int16
	// alone keeps other scenarios from running meanwhile.
	alone bool
}

func across(keys ...kmsg.Key) []kmsg.Key { return keys }

// brokerPair plays scenarios against both brokers, and keeps count of what they covered.
type brokerPair struct {
	kafka, minnow *side
	shared        map[kmsg.Key]versionRange
	origin        int64
	toolbox       *toolbox
	deliberate    *Allowance

	mutex     sync.Mutex
	exercised map[string]bool // such as "Fetch v4", "Fetch OFFSET_OUT_OF_RANGE" and `DescribeGroups "Stable"`
	steps     int
	unplayed  int
}

// singleNodes starts both brokers from the same properties, unless it is given the address of a Kafka that has them.
func singleNodes(t *testing.T, properties harness.Properties, kafka string) *brokerPair {
	t.Helper()
	node := func() harness.Properties {
		node := harness.SingleNode(t, properties, harness.Properties{
			"sasl.enabled.mechanisms":                           "PLAIN,SCRAM-SHA-256",
			"listener.name.sasl.plain.sasl.jaas.config":         plainUsers,
			"listener.name.sasl.scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		})
		node.AddListener(t, "SASL", "SASL_PLAINTEXT")
		return node
	}
	if kafka == "" {
		kafka = harness.StartKafka(t, node()).Address
	}
	minnow := kafka
	if !harness.TestingKafka() {
		minnow = harness.StartMinnow(t, node(), "--profile", "kafka").Address
	}
	return newBrokerPair(t, kafka, minnow, prepareBroker, loadCoordinators)
}

// newBrokerPair prepares the brokers at two addresses with scenarios whose steps nobody compares.
func newBrokerPair(t *testing.T, kafka, minnow string, preparations ...func(*session)) *brokerPair {
	t.Helper()
	prepared := func(b *side) *side {
		for _, prepare := range preparations {
			harness.Must(t, b.play(round{prefix: transcript.NamePrefix(rand.Uint32(), false)}, prepare).gaveUp)
		}
		return b
	}
	pair := &brokerPair{
		origin: time.Now().Add(-2 * time.Hour).UnixMilli(), toolbox: newToolbox(t), deliberate: NewAllowance(), exercised: map[string]bool{},
	}
	pair.kafka = prepared(&side{address: kafka, lags: true})
	if pair.minnow = pair.kafka; minnow != kafka {
		pair.minnow = prepared(&side{address: minnow})
	}
	pair.shared = sharedVersions(pair.kafka, pair.minnow)
	return pair
}

// sharedVersions returns, for each of Minnow's APIs, the versions that both brokers serve.
func sharedVersions(kafka, minnow *side) map[kmsg.Key]versionRange {
	shared := map[kmsg.Key]versionRange{}
	for key, ours := range minnow.served {
		theirs := kafka.served[key]
		both := versionRange{max(theirs.oldest, ours.oldest), min(theirs.newest, ours.newest)}
		if key == kmsg.Produce {
			both.oldest = max(both.oldest, 3) // Both advertise older ones, and refuse them.
		}
		shared[key] = both
	}
	return shared
}

// runScenarios runs each scenario as a subtest, with a subtest for each choice of versions.
func (pair *brokerPair) runScenarios(t *testing.T, scenarios []scenario) {
	t.Helper()
	pair.unplayed += len(scenarios)
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			pair.locked(func() { pair.unplayed-- })
			if !scenario.alone {
				t.Parallel()
			}
			rounds := pair.rounds(scenario)
			pair.locked(func() { pair.unplayed += len(rounds) })
			for _, versions := range rounds {
				play := func(t *testing.T) {
					t.Helper()
					pair.locked(func() { pair.unplayed-- })
					if report := pair.try(t, scenario, versions); report != "" {
						t.Error(report)
					}
				}
				if len(scenario.across) == 0 {
					play(t)
				} else {
					t.Run(fmt.Sprintf("v%d", versions[scenario.across[0]]), play)
				}
			}
		})
	}
}

func (pair *brokerPair) locked(action func()) {
	pair.mutex.Lock()
	defer pair.mutex.Unlock()
	action()
}

// rounds lists the choices of versions for a scenario.
func (pair *brokerPair) rounds(scenario scenario) []map[kmsg.Key]int16 {
	var last int16
	for _, key := range scenario.across {
		last = max(last, pair.shared[key].newest-pair.shared[key].oldest)
	}
	var rounds []map[kmsg.Key]int16
	for newer := range last + 1 {
		versions := map[kmsg.Key]int16{}
		maps.Copy(versions, scenario.versions)
		for _, key := range scenario.across {
			versions[key] = min(pair.shared[key].oldest+newer, pair.shared[key].newest)
		}
		rounds = append(rounds, versions)
	}
	return rounds
}

// try plays one round on both brokers, and describes how they differed.
func (pair *brokerPair) try(t *testing.T, scenario scenario, versions map[kmsg.Key]int16) string {
	t.Helper()
	id := rand.Uint32()
	play := func(b *side, twin bool) *run {
		round := round{transcript.NamePrefix(id, twin), pair.origin, versions, pair.shared, pair.toolbox}
		r := b.play(round, scenario.play)
		b.play(round, func(s *session) { s.deleteTopics(r.topicIDs) })
		return r
	}
	var kafka, minnow *run
	var both sync.WaitGroup
	both.Go(func() { kafka = play(pair.kafka, false) })
	if scenario.alone {
		both.Wait() // The two sides may be one broker.
	}
	minnow = play(pair.minnow, pair.minnow == pair.kafka)
	both.Wait()

	for _, step := range kafka.steps {
		if *showSteps {
			t.Logf("%s: %s\n  %s", step.source, step.request, step.reply)
		}
		pair.locked(func() { pair.note(step) })
	}
	return pair.describeDifferences(scenario.name, kafka, minnow)
}

func (pair *brokerPair) note(step step) {
	pair.steps++
	if step.reply.Value == transcript.Answered && step.reply.Label == step.key.Name() {
		pair.exercised[fmt.Sprintf("%s v%d", step.key.Name(), step.version)] = true
	}
	step.reply.Walk(func(field transcript.Field) {
		if strings.HasSuffix(field.Label, "ErrorCode") || field.Label == ".State" {
			pair.exercised[step.key.Name()+" "+strings.Trim(field.Value, `"`)] = true
		}
	})
}

// describeDifferences returns "" if the two runs agree, apart from deliberate differences.
func (pair *brokerPair) describeDifferences(scenario string, kafka, minnow *run) string {
	mostSteps, mostFields := 8, 8 // Later ones tend to follow from the first.
	if testing.Verbose() && !strings.HasPrefix(scenario, "random") {
		mostSteps, mostFields = math.MaxInt, math.MaxInt
	}
	var report strings.Builder
	differing := 0
	for i := range min(len(kafka.steps), len(minnow.steps)) {
		theirs, ours := kafka.steps[i], minnow.steps[i]
		if theirs.source != ours.source || theirs.key != ours.key {
			break
		}
		found := pair.deliberate.Unlisted(scenario, transcript.Compare(theirs.reply, ours.reply))
		if len(found) == 0 {
			continue
		}
		if differing++; differing > mostSteps {
			continue
		}
		fmt.Fprintf(&report, "\n%s, step %d: %.500s", theirs.source, i+1, theirs.request)
		for _, difference := range found[:min(len(found), mostFields)] {
			fmt.Fprintf(&report, "\n    %.300s", difference)
		}
		if len(found) > mostFields {
			fmt.Fprintf(&report, "\n    and %d more fields", len(found)-mostFields)
		}
	}
	switch {
	case differing > mostSteps:
		fmt.Fprintf(&report, "\nand %d more steps", differing-mostSteps)
	case differing == 0 && len(kafka.steps) != len(minnow.steps):
		fmt.Fprintf(&report, "\nKafka took %d steps, and Minnow %d", len(kafka.steps), len(minnow.steps))
	case len(kafka.steps) == 0:
		report.WriteString("\nnothing was compared")
	}
	if kafka.gaveUp != nil {
		fmt.Fprintf(&report, "\ngave up on Kafka: %v", kafka.gaveUp)
	}
	if minnow.gaveUp != nil {
		fmt.Fprintf(&report, "\ngave up on Minnow: %v", minnow.gaveUp)
	}
	return report.String()
}
