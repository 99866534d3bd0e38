package groups

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// Java and librdkafka members take a busy group from the classic protocol to the consumer protocol and back. No
// partition is ever owned twice, no member is fenced, and each record is read once.
func TestGroupMigratesUnderLoad(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, harness.Properties{
		"group.consumer.min.heartbeat.interval.ms": "200",
		"group.consumer.heartbeat.interval.ms":     "200",
	})
	g := &mixedGroup{t: t, broker: broker, links: t.TempDir(), live: map[string]*member{}}
	broker.CreateTopic(t, mixedTopic, mixedPartitions, nil)
	feed := broker.StartFeed(t, func(number int) *kgo.Record {
		return &kgo.Record{Topic: mixedTopic, Partition: int32(number % mixedPartitions)}
	})

	g.join("java-classic", "librdkafka-classic")
	g.awaitBalanced("classic")
	g.join("java-consumer")
	g.awaitBalanced("consumer")
	g.join("librdkafka-consumer")
	g.awaitBalanced("consumer")
	g.leave("java-classic", "librdkafka-classic")
	g.awaitBalanced("consumer")
	broker.Restart()
	g.awaitBalanced("consumer")
	g.join("java-classic")
	g.awaitBalanced("consumer")
	// One at a time: as in Kafka, a member that is an epoch behind when the group turns classic must join anew.
	g.leave("java-consumer")
	g.awaitBalanced("consumer")
	g.leave("librdkafka-consumer")
	g.awaitBalanced("classic")

	sent := feed.Stop()
	g.live["java-classic"].Await(func() error {
		if read := len(g.reads()); read < sent {
			return fmt.Errorf("the group has read %d of %d records", read, sent)
		}
		return nil
	})
	g.leave("java-classic")
	for record, times := range g.reads() {
		if times != 1 {
			t.Errorf("partition and offset %q were read %d times", record, times)
		}
	}
}

const (
	mixedName       = "mixed"
	mixedTopic      = "events"
	mixedPartitions = 12
)

// mixedGroup runs the members of testdata. The name of each is its client and its protocol.
type mixedGroup struct {
	t      *testing.T
	broker *harness.Broker
	links  string
	live   map[string]*member
	all    []*member
}

type member struct {
	*harness.Process

	input io.Closer
}

func (g *mixedGroup) join(names ...string) {
	g.t.Helper()
	for _, name := range names {
		client, protocol, _ := strings.Cut(name, "-")
		arguments := []string{g.broker.Address, mixedTopic, mixedName, protocol, name, g.links}
		var command *exec.Cmd
		if client == "java" {
			command = harness.Java(g.t, []string{harness.CompileJava(g.t, "testdata/Member.java")}, "Member", arguments...)
		} else {
			command = harness.Python(g.t, append([]string{"testdata/member.py"}, arguments...)...)
		}
		input, err := command.StdinPipe()
		harness.Must(g.t, err)
		g.live[name] = &member{harness.Start(g.t, command), input}
		g.all = append(g.all, g.live[name])
	}
}

func (g *mixedGroup) leave(names ...string) {
	g.t.Helper()
	for _, name := range names {
		harness.Must(g.t, g.live[name].input.Close())
		g.live[name].Succeed()
		delete(g.live, name)
	}
}

// awaitBalanced waits until the group has the type, each member owns an equal share, and each has read on.
func (g *mixedGroup) awaitBalanced(groupType string) {
	g.t.Helper()
	want := map[string]int{}
	for name := range g.live {
		want[name] = mixedPartitions / len(g.live)
	}
	harness.Eventually(g.t, func() error {
		for name, member := range g.live {
			if member.Exited() {
				g.t.Fatalf("%s has exited", name)
			}
		}
		shares := map[string]int{}
		for partition := range mixedPartitions {
			owner, _ := os.Readlink(filepath.Join(g.links, strconv.Itoa(partition))) // An unowned one counts for "".
			shares[owner]++
		}
		if !maps.Equal(shares, want) {
			return fmt.Errorf("the shares are %v, want %v", shares, want)
		}
		return nil
	})

	admin, ctx := g.broker.Admin(g.t), harness.Context(g.t)
	harness.Eventually(g.t, func() error {
		listed, err := admin.ListGroupsByType(ctx, []string{groupType})
		if _, found := listed[mixedName]; err == nil && !found {
			return fmt.Errorf("the group is not of type %s", groupType)
		}
		return err
	})

	for name, member := range g.live {
		before := len(member.Stdout())
		member.Await(func() error {
			if len(member.Stdout()) == before {
				return fmt.Errorf("%s reads nothing", name)
			}
			return nil
		})
	}
}

// reads returns how often each record has been read.
func (g *mixedGroup) reads() map[string]int {
	times := map[string]int{}
	for _, member := range g.all {
		for line := range strings.Lines(member.Stdout()) {
			if record, whole := strings.CutSuffix(line, "\n"); whole {
				times[record]++
			}
		}
	}
	return times
}
