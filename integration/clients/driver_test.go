package clients

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// driver makes one client library do the same few things. The package comment says what each method does.
type driver interface {
	produce(t *testing.T, broker, topic, codec string, records []record)
	consume(t *testing.T, broker string, want subscription) []record
}

// transactor is a driver whose client has transactions.
type transactor interface {
	driver
	transact(t *testing.T, broker, transactionalID, group string, transactions []transaction) (outcomes []string)
}

type subscription struct {
	topics        []string
	group         string
	count         int
	readCommitted bool
	// consumerProtocol asks for the group protocol of KIP-848, in place of the classic one.
	consumerProtocol bool
}

func (s subscription) isolation() string {
	if s.readCommitted {
		return "read_committed"
	}
	return "read_uncommitted"
}

type position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

type record struct {
	position

	Key     *string     `json:"key"`
	Value   *string     `json:"value"`
	Headers [][2]string `json:"headers"`
}

type transaction struct {
	Records []record `json:"records"`
	Offset  position `json:"offset"`
	End     string   `json:"end"`
}

// bytesOf and textOf keep null apart from empty.
func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return append([]byte{}, *text...)
}

func textOf(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}

// program is a driver in testdata.
type program func(t *testing.T, arguments ...string) *exec.Cmd

func java(t *testing.T, arguments ...string) *exec.Cmd {
	t.Helper()
	return harness.Java(t, []string{harness.CompileJava(t, "testdata/Driver.java")}, "Driver", arguments...)
}

func kafkajs(t *testing.T, arguments ...string) *exec.Cmd {
	t.Helper()
	return harness.Node(t, append([]string{"testdata/kafkajs_driver.js"}, arguments...)...)
}

func python(name string) program {
	return func(t *testing.T, arguments ...string) *exec.Cmd {
		t.Helper()
		return harness.Python(t, append([]string{"testdata/" + name + "_driver.py"}, arguments...)...)
	}
}

func (p program) produce(t *testing.T, broker, topic, codec string, records []record) {
	t.Helper()
	harness.Output(t, withInput(t, p(t, "produce", broker, topic, codec), records))
}

func (p program) consume(t *testing.T, broker string, want subscription) []record {
	t.Helper()
	command := p(t, "consume", broker, strings.Join(want.topics, ","), want.group, strconv.Itoa(want.count), want.isolation())
	if want.consumerProtocol {
		command.Args = append(command.Args, "consumer")
	}
	return decodeLines[record](t, harness.Output(t, command))
}

func (p program) transact(t *testing.T, broker, transactionalID, group string, transactions []transaction) []string {
	t.Helper()
	command := withInput(t, p(t, "transact", broker, transactionalID, group), transactions)
	return decodeLines[string](t, harness.Output(t, command))
}

func withInput[Line any](t *testing.T, command *exec.Cmd, lines []Line) *exec.Cmd {
	t.Helper()
	var input bytes.Buffer
	for _, line := range lines {
		harness.Must(t, json.NewEncoder(&input).Encode(line))
	}
	command.Stdin = &input
	return command
}

func decodeLines[Line any](t *testing.T, output string) []Line {
	t.Helper()
	var lines []Line
	for text := range strings.Lines(output) {
		var line Line
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatalf("the driver printed %q: %v", text, err)
		}
		lines = append(lines, line)
	}
	return lines
}
