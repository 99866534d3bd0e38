package cluster

import (
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/integration/history"
)

// pump is a producer in testdata, and what it has reported.
type pump struct {
	*harness.Process

	name    string
	input   io.Closer
	history *history.History

	mutex    sync.Mutex
	writes   []*history.Write // by number
	progress [partitions]int  // acknowledgements
	failures []string
}

func startPumps(t *testing.T, cluster *harness.Cluster, into *history.History) []*pump {
	t.Helper()
	arguments := []string{cluster.Address, topic, strconv.Itoa(partitions)}
	return []*pump{
		startPump(t, "java", harness.Java(t, []string{harness.CompileJava(t, "testdata/Pump.java")}, "Pump", arguments...), into),
		startPump(t, "librdkafka", harness.Python(t, append([]string{"testdata/pump.py"}, arguments...)...), into),
	}
}

func startPump(t *testing.T, name string, command *exec.Cmd, into *history.History) *pump {
	t.Helper()
	input, err := command.StdinPipe()
	harness.Must(t, err)
	p := &pump{name: name, input: input, history: into}
	command.Stdout = harness.Lines(p.report)
	p.Process = harness.Start(t, command)
	return p
}

func (p *pump) report(line string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var (
		number int
		offset int64
	)
	if _, err := fmt.Sscanf(line, "acknowledged %d %d", &number, &offset); err == nil {
		p.write(number).Acknowledged(offset)
		p.progress[number%partitions]++
		return
	}
	if _, err := fmt.Sscanf(line, "failed %d", &number); err == nil {
		p.write(number)
	}
	p.failures = append(p.failures, line)
}

// write returns the write with a number. Reports come in any order, and sends were made in the order of their numbers.
func (p *pump) write(number int) *history.Write {
	for next := len(p.writes); next <= number; next++ {
		partition := history.Partition{Topic: topic, Index: int32(next % partitions)}
		p.writes = append(p.writes, p.history.Send(p.name, partition, fmt.Sprint(p.name, "-", next)))
	}
	return p.writes[number]
}

func (p *pump) acknowledgements() [partitions]int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.progress
}

// awaitProgress waits for further acknowledgements on every partition.
func (p *pump) awaitProgress() {
	before := p.acknowledgements()
	p.Await(func() error {
		for partition, count := range p.acknowledgements() {
			if count < before[partition]+20 {
				return fmt.Errorf("%s gets no acknowledgements for partition %d", p.name, partition)
			}
		}
		return nil
	})
}

// finish waits for the outcome of every send, and demands that none has failed: every fault of these tests heals well
// within the clients' default delivery timeouts.
func (p *pump) finish(t *testing.T) {
	t.Helper()
	harness.Must(t, p.input.Close())
	p.Succeed()
	if len(p.failures) > 0 {
		t.Errorf("%d sends of %s failed:\n%s", len(p.failures), p.name, strings.Join(p.failures[:min(len(p.failures), 10)], "\n"))
	}
}
