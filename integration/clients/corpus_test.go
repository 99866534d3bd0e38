package clients

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// Every line of Go's own source goes in through kcat, keyed by its number. After a kill -9 of the broker, it comes out
// of a group of two Java consumers exactly once, and in order within its partition.
func TestGoSourceFromKcatToAJavaGroup(t *testing.T) {
	const (
		topic   = "go-source"
		members = 2
		// One generated line is longer than the default limit of client and broker.
		maxMessageBytes = "8000000"
	)
	t.Parallel()
	lines := goSourceLines(t)
	if len(lines) < 1_000_000 {
		t.Fatalf("the Go installation has only %d lines of source", len(lines))
	}
	broker := harness.StartBroker(t, nil)
	broker.CreateTopic(t, topic, 3*members, harness.Properties{"max.message.bytes": maxMessageBytes, "segment.bytes": "8000000"})

	var input bytes.Buffer
	for number, line := range lines {
		fmt.Fprintf(&input, "%d\t%s\n", number, line)
	}
	producer := harness.Kcat(t, "-P", "-b", broker.Address, "-t", topic, "-K", "\t", "-X", "message.max.bytes="+maxMessageBytes)
	producer.Stdin = &input
	harness.Output(t, producer)

	broker.Restart()

	classes := []string{harness.CompileJava(t, "testdata/CorpusMember.java")}
	var group []*harness.Process
	for range members {
		group = append(group, harness.Start(t, harness.Java(t, classes, "CorpusMember", broker.Address, topic, "gophers", strconv.Itoa(members))))
	}
	check := corpusCheck{lines: lines, seen: make([]bool, len(lines)), partitions: map[string]corpusCursor{}}
	for i, member := range group {
		output := member.Succeed()
		if output == "" {
			t.Errorf("member %d read nothing", i)
		}
		for line := range strings.Lines(output) {
			if err := check.next(strings.TrimSuffix(line, "\n")); err != nil {
				t.Fatalf("member %d read %.200q: %v", i, line, err)
			}
		}
	}
	if check.count != len(lines) {
		t.Fatalf("the group read %d lines, want %d", check.count, len(lines))
	}
	t.Logf("%d lines", check.count)
}

func goSourceLines(t *testing.T) (lines []string) {
	t.Helper()
	root, err := filepath.EvalSymlinks(strings.TrimSpace(harness.Output(t, exec.Command("go", "env", "GOROOT"))))
	harness.Must(t, err)
	harness.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		lines = append(lines, strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")...)
		return err
	}))
	return lines
}

// corpusCheck follows the output of CorpusMember.
type corpusCheck struct {
	lines      []string
	seen       []bool
	count      int
	partitions map[string]corpusCursor
}

// corpusCursor holds the next offset of a partition, and the lowest line number that may be stored there.
type corpusCursor struct{ offset, number int }

func (c *corpusCheck) next(output string) error {
	fields := strings.SplitN(output, "\t", 4)
	if len(fields) != 4 {
		return fmt.Errorf("%d fields, want 4", len(fields))
	}
	partition, offset, value := fields[0], fields[1], fields[3]
	cursor := c.partitions[partition]
	number, err := strconv.Atoi(fields[2])
	switch {
	case err != nil || number >= len(c.lines):
		return fmt.Errorf("the key is not a line number below %d", len(c.lines))
	case offset != strconv.Itoa(cursor.offset):
		return fmt.Errorf("want offset %d", cursor.offset)
	case number < cursor.number:
		return fmt.Errorf("it follows line %d", cursor.number-1)
	case c.seen[number]:
		return fmt.Errorf("line %d was read before", number)
	case value != c.lines[number]:
		return fmt.Errorf("want the value %.200q", c.lines[number])
	}
	c.seen[number] = true
	c.count++
	c.partitions[partition] = corpusCursor{cursor.offset + 1, number + 1}
	return nil
}
