package registry

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/minnow/minnow/integration/harness"
)

// job is what a client gets, as JSON on its standard input. For each topic in turn, it prints one line
// for each of these:
//
//   - With the action "write", it registers the reference, and then tries each of the writes. It prints
//     "written", or "refused" and the HTTP status.
//   - With the action "read", it reads Count records from the beginning, and prints each as JSON.
type job struct {
	Action    string     `json:"action"`
	Bootstrap string     `json:"bootstrap"`
	URL       string     `json:"url"`
	Topics    []topicJob `json:"topics"`
}

type topicJob struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// ReferenceName is also the subject of ReferenceSchema.
	ReferenceName   string  `json:"referenceName"`
	ReferenceSchema string  `json:"referenceSchema"`
	Writes          []write `json:"writes"`
	Count           int     `json:"count"`
}

// write is a record to produce, with the schema to register for it.
type write struct {
	Schema string `json:"schema"`
	// Descriptors is a Protobuf schema as a FileDescriptorSet, which takes the place of generated code.
	Descriptors []byte          `json:"descriptors"`
	Record      json.RawMessage `json:"record"`
	// Header asks for a GUID header in place of an id.
	Header bool `json:"header"`
}

type client struct {
	formats    []format
	hasHeaders bool
	run        func(t *testing.T, j job) (lines []string)
}

func linesOf(output string) []string { return strings.Split(strings.TrimSpace(output), "\n") }

// program runs a job in a child process.
func program(command func(t *testing.T) *exec.Cmd) func(*testing.T, job) []string {
	return func(t *testing.T, j job) []string {
		input, err := json.Marshal(j)
		harness.Must(t, err)
		child := command(t)
		child.Stdin = strings.NewReader(string(input))
		return linesOf(harness.Output(t, child))
	}
}

func TestRealClientsAndTheCommandsReadEachOthersRecords(t *testing.T) {
	node := func(library string) func(*testing.T, job) []string {
		return program(func(t *testing.T) *exec.Cmd { return harness.RegistryNode(t, "testdata/client.js", library) })
	}
	for name, c := range map[string]client{
		"confluent-kafka for Python": {allFormats, true, program(func(t *testing.T) *exec.Cmd { return harness.RegistryPython(t, "testdata/client.py") })},
		"Confluent for JavaScript":   {allFormats, true, node("confluent")},
		// Its Protobuf records have no message indexes, so they are not in Confluent's format.
		"KafkaJS":  {[]format{avroOrders, jsonOrders}, false, node("kafkajs")},
		"franz-go": {allFormats, false, runFranz},
		// The jar has only Avro, in a release from before GUIDs.
		"Confluent for Java": {[]format{avroOrders}, false, program(func(t *testing.T) *exec.Cmd {
			jars := []string{harness.RegistryClassPath(t)}
			return harness.Java(t, append(jars, harness.CompileJavaWith(t, jars, "testdata/Client.java")), "Client")
		})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.check(t)
		})
	}
}

// check has the client evolve a schema in each format, on topics that validate every payload. Then
// minnow produce adds records, and both read everything.
func (c client) check(t *testing.T) {
	broker, url := startLone(t, "--durability", "os")
	j := job{Action: "write", Bootstrap: broker.Address, URL: url}
	var outcomes []string
	written := make(map[string][]string)
	for _, f := range c.formats {
		topic := topicJob{Name: "orders-" + f.name, Type: f.name, ReferenceName: f.referenceName, ReferenceSchema: f.money}
		broker.CreateTopic(t, topic.Name, 1, harness.Properties{"minnow.schema.payload.validation": "true"})
		topic.Writes = []write{f.write(t, "", f.record("Zoë", "")), f.write(t, f.note, f.record("Bob", `"a gift"`))}
		if c.hasHeaders {
			topic.Writes = append(topic.Writes, f.write(t, f.note, f.record("Cy", `"by GUID"`)))
			topic.Writes[2].Header = true
		}
		for _, w := range topic.Writes {
			outcomes, written[topic.Name] = append(outcomes, "written"), append(written[topic.Name], string(w.Record))
		}
		outcomes, topic.Writes = append(outcomes, "refused 409"), append(topic.Writes, f.write(t, f.breaking, f.record("Di", "7")))
		j.Topics = append(j.Topics, topic)
	}
	require.Equal(t, outcomes, c.run(t, j))

	minnow := func(input string, arguments ...string) string {
		result := runMinnow(t, broker.Address, input, arguments...)
		require.Zero(t, result.ExitCode, result.Stderr)
		return result.Stdout
	}
	var all []string
	for i, f := range c.formats {
		name := j.Topics[i].Name
		expect(t, "GET", url+"/subjects/"+name+"-value/versions", "", 200, "[1,2]")
		produce := func(record json.RawMessage, flags ...string) {
			if f.name == protobufOrders.name {
				flags = append(flags, "--message", "Order")
			}
			minnow(string(record), slices.Concat([]string{"produce", name, "--encode"}, flags)...)
			written[name] = append(written[name], string(record))
		}
		produce(f.record("Émile", ""), "--schema-version", "1")
		produce(f.record("Flo", `"from minnow"`))
		if c.hasHeaders {
			produce(f.record("Gus", `"from minnow, by GUID"`), "--schema-header")
		}
		requireSameJSON(t, "minnow consume", written[name], linesOf(minnow("", "consume", name, "--decode")))
		j.Topics[i].Count, all = len(written[name]), append(all, written[name]...)
	}
	j.Action = "read"
	requireSameJSON(t, "the client", all, c.run(t, j))
}

func requireSameJSON(t *testing.T, reader string, want, got []string) {
	t.Helper()
	require.JSONEq(t, "["+strings.Join(want, ",")+"]", "["+strings.Join(got, ",")+"]", "what %s reads", reader)
}
