package clients

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// kcat drives the system's kcat, whose librdkafka is years older than confluent-kafka's.
type kcat struct{}

// produce starts kcat once for each run of records that it can send with the same flags.
func (k kcat) produce(t *testing.T, broker, topic, codec string, records []record) {
	t.Helper()
	for len(records) > 0 {
		flags := k.flags(records[0])
		var input strings.Builder
		for ; len(records) > 0 && slices.Equal(k.flags(records[0]), flags); records = records[1:] {
			input.WriteString(string(bytesOf(records[0].Key)) + "\t" + string(bytesOf(records[0].Value)) + "\n")
		}
		command := harness.Kcat(t, append(flags, "-P", "-b", broker, "-t", topic, "-X", "compression.type="+codec, "-K", "\t")...)
		command.Stdin = strings.NewReader(input.String())
		harness.Output(t, command)
	}
}

func (kcat) flags(r record) (flags []string) {
	if r.Key == nil || r.Value == nil {
		flags = append(flags, "-Z") // Send what is empty as null.
	}
	for _, header := range r.Headers {
		flags = append(flags, "-H", header[0]+"="+header[1])
	}
	return flags
}

func (kcat) consume(t *testing.T, broker string, want subscription) []record {
	t.Helper()
	command := harness.Kcat(t, append([]string{
		"-b", broker, "-G", want.group, "-c", strconv.Itoa(want.count), "-J",
		"-X", "auto.offset.reset=earliest", "-X", "isolation.level=" + want.isolation(),
	}, want.topics...)...)

	type envelope struct {
		position

		Key     *string  `json:"key"`
		Payload *string  `json:"payload"`
		Headers []string `json:"headers"` // name, value, name, value
	}
	var records []record
	for _, line := range decodeLines[envelope](t, harness.Output(t, command)) {
		r := record{position: line.position, Key: line.Key, Value: line.Payload}
		for header := range slices.Chunk(line.Headers, 2) {
			r.Headers = append(r.Headers, [2]string(header))
		}
		records = append(records, r)
	}
	return records
}
