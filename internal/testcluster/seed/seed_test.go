package seed

import (
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
)

func settingsOf(t testing.TB, values map[string]string) *config.Settings {
	t.Helper()
	settings, err := config.Resolve(config.Layer{Values: values})
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// describe parses a file, and returns its topics or its error as text.
func describe(t testing.TB, file string) string {
	decoded, err := io.ReadAll(textfile.Decode(strings.NewReader(file)))
	if err != nil {
		t.Fatal(err)
	}
	seed, err := parse(decoded, settingsOf(t, map[string]string{"num.partitions": "2", "minnow.topics": "flagged:4:1:compact"}), time.UnixMilli(1_800_000_000_000))
	if err != nil {
		return err.Error()
	}
	show := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return fmt.Sprintf("<%s>", data)
	}
	var out strings.Builder
	for _, topic := range seed.Topics {
		fmt.Fprintf(&out, "%s:%d:%d %v", topic.Name, topic.Partitions, topic.Replicas, topic.Configs)
		for _, index := range slices.Sorted(maps.Keys(topic.records)) {
			for _, r := range topic.records[index] {
				fmt.Fprintf(&out, " %d/%s=%s", index, show(r.Key), show(r.Value))
				if len(r.Headers) > 1 {
					fmt.Fprintf(&out, "+%x", r.Headers)
				}
				if r.hasTimestamp {
					fmt.Fprintf(&out, "@%d", r.Timestamp)
				}
			}
		}
		out.WriteString(";")
	}
	return out.String()
}

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	const (
		want = `orders:3:1 map[retention.ms:604800000] 1/<é😀>=<{"b":1.50,"a":[true,null,"<x>"]}>;`
		file = "# Orders.\ntopics:\n  - name: orders\n    partitions: 3\n    replicas: 1\n    configs:\n      retention.ms: 7 days\n" +
			"    records:\n      - key: é😀\n        partition: 1\n        value: {b: 1.50, a: [true, null, <x>]}\n"
		asJSON = "{\n\t\"topics\": [{\"name\": \"orders\", \"partitions\": 3, \"replicas\": 1, \"configs\": {\"retention.ms\": \"604800000\"},\n" +
			`"records": [{"key": "\u00e9\ud83d\ude00", "partition": 1, "value": {"b": 1.50, "a": [true, null, "<x>"]}}]}]}`
	)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(file)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, variant := range map[string]string{
		"plain": file, "byte order mark": "\ufeff" + file, "CRLF": strings.ReplaceAll(file, "\n", "\r\n"), "UTF-16": string(wide),
		"trailing spaces": strings.ReplaceAll(file, "\n", "  \n"), "document marks": "---\n" + file + "---\n",
		"JSON": asJSON, "JSON with a byte order mark": "\ufeff" + asJSON,
	} {
		if got := describe(t, variant); got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestRecordsAreTakenAsTyped(t *testing.T) {
	for records, want := range map[string]string{
		`{value: 007}, {value: no}, {value: 1e3}`:                         "0/null=<007> 0/null=<1e3> 1/null=<no>",
		`{key: "", value: ""}`:                                            "1/<>=<>",
		`{key: null, value: null}, {value: "null"}`:                       "0/null=null 1/null=<null>",
		`{value: {zip: 007, n: 12345678901234567890123, at: 2026-01-01}}`: `0/null=<{"zip":"007","n":12345678901234567890123,"at":"2026-01-01"}>`,
		`{value: !!binary aGk=}, {valueBase64: aGk}`:                      "0/null=<hi> 1/null=<hi>",
		`{keyBase64: "", valueBase64: null}`:                              "1/<>=null",
		`{value: a, headers: {h: x, n: null}}`:                            "0/null=<a>+0402680278026e01",
		`{value: a, headers: [{h: x}, {h: ""}]}`:                          "0/null=<a>+0402680278026800",
		`{value: a, timestamp: 1700000000123}`:                            "0/null=<a>@1700000000123",
		`{value: a, timestamp: "2023-11-14 23:13:20.123+01:00"}`:          "0/null=<a>@1700000000123",
		`{value: a, timestamp: 2023-11-14 23:13:20 +0100}`:                "0/null=<a>@1700000000000",
		`&one {value: a}, {<<: *one, partition: 0}`:                       "0/null=<a> 0/null=<a>",
	} {
		if got := describe(t, "topics: [{name: t, records: ["+records+"]}]"); got != "t:2:-1 map[] "+want+";" {
			t.Errorf("%s:\n got %s\nwant %s", records, got, want)
		}
	}
}

func TestATopicTakesWhatTheFileLeavesOpenFromItsFlag(t *testing.T) {
	const want = "flagged:4:1 map[cleanup.policy:compact];listed:2:-1 map[cleanup.policy:compact,delete];"
	if got := describe(t, "topics:\n- name: flagged\n---\ntopics:\n- {name: listed, configs: {cleanup.policy: [compact, delete]}}"); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestAFaultIsNamedByItsLine(t *testing.T) {
	const topic, records = "topics:\n  - name: t\n", "topics:\n  - name: t\n    records:\n      - value: fine\n"
	bomb := "topics:\n  - name: t\n    records:\n      - value: [&a0 " + strings.Repeat("x", 100_000)
	for level := 1; level < 9; level++ {
		bomb += fmt.Sprintf(", &a%d [%s]", level, strings.Repeat(fmt.Sprintf("*a%d,", level-1), 9))
	}
	for file, want := range map[string]string{
		"":                                           "line 1: there are no topics",
		"# nothing\ntopic:\n":                        `line 2: the file has no field "topic": use topics`,
		"topics:\n  orders: {}\n":                    "line 2: topics must be a list",
		"topics:\n  - name:t\n":                      "line 2: a topic must be a map of NAME: VALUE, with a space after each colon",
		topic + "  - partitions: 1\n":                "line 3: a topic needs a name",
		topic + "  - name: t\n":                      "line 3: the topic t is also on line 2",
		topic + "  - name: \"a\\e b\"\n":             `line 3: "a\x1b b" is not a topic name`,
		topic + "  - name: __consumer_offsets\n":     "line 3: only the broker writes to",
		topic + "  - {name: flagged, partitions: 3}": "line 3: the topic flagged is also given with --topic",
		topic + "    partitions: 0\n":                `line 3: partitions is "0", but must be a whole number from 1`,
		topic + "    name: u\n":                      `line 3: a topic has "name" twice`,
		topic + "\tpartitions: 1\n    replicas: 1\n": "line 2 or after: this is not YAML or JSON: found a tab character",
		topic + "    configs:\n      segment.ms: 9\n      retension.ms: 1\n":                "line 5: \"retension.ms\" is not a topic config: did you mean retention.ms?",
		topic + "    configs:\n      retention.ms: 6M\n":                                    `line 4: retention.ms: "6M" could mean minutes or months`,
		topic + "    configs: {cleanup.policy: compact}\n    records:\n      - value: a\n":  "line 5: a record of a compacted topic needs a key",
		topic + "    configs: {max.message.bytes: 70}\n    records:\n      - value: long\n": "line 5: the record takes 72 bytes",
		records + "     - value: a\n      - value: b\n":                                     "line 1 or after: this is not YAML or JSON: did not find expected key",
		records + "      - value: a: b\n      - value: b\n":                                 "line 5 or after: this is not YAML or JSON: mapping values are not allowed",
		records + "      - value: *absent\n      - value: b":                                "line 1 or after: this is not YAML or JSON: unknown anchor 'absent'",
		records + "      - value: caf\xe9\n":                                                "line 5: this is not UTF-8",
		records + "      - value: !important thing\n":                                       "line 5: value begins with \"!important\", which YAML takes for a tag",
		records + "      - value: {id:1}\n":                                                 `line 5: value has the name "id:1" and no value`,
		records + "      -\n":                                                               "line 5: a record is empty",
		records + "      - key: a\n":                                                        "line 5: a record lacks its value",
		records + "      - vaule: a\n":                                                      `line 5: a record has no field "vaule"`,
		records + "      - value: &self [*self]\n":                                          "line 5: value is nested more than 200 deep",
		records + "      - &self {<<: *self}\n":                                             "line 5: a record is nested more than 200 deep",
		records + "        valueBase64: aGk\n":                                              "line 5: a record has both value and valueBase64",
		records + "        keyBase64: '?'\n":                                                "line 5: keyBase64 is not base64",
		records + "        partition: 2\n":                                                  `line 5: partition is "2", but must be a whole number from 0 to 1`,
		records + "        timestamp: 2026-01-31 12:00\n":                                   "line 5: the timestamp \"2026-01-31 12:00\" must be a time with its zone",
		records + "        timestamp: 1700000000\n":                                         "line 5: the timestamp 1700000000 looks like seconds",
		records + "        timestamp: 2999-01-01T00:00:00Z":                                 "line 4: the record's timestamp is further ahead",
		"{\"topics\": [\n{\"name\": \"t\"}\n{}]}":                                           "line 2 or after: this is not YAML or JSON: did not find expected ',' or ']'",
		"{\"topics\": [\n{\"name\": \"t\",\n\"replicas\": 1.5}]}":                           `line 3: replicas is "1.5"`,
		"// Topics.\n{\n\"topics\": []}":                                                    "line 3 or after: this is not YAML or JSON: mapping values are not allowed",
		"topics:\n- name:\u00a0t\n  partitions: 1\n":                                        "line 3 or after: this is not YAML or JSON: mapping values are not allowed",
		bomb + "]\n": "line 4: with its aliases written out, the file is over 16 times as large",
	} {
		if got := describe(t, file); !strings.HasPrefix(got, want) {
			t.Errorf("%.300q:\n got %.300s\nwant %s", file, got, want)
		}
	}
}

func TestAnUnreadableFileIsNamed(t *testing.T) {
	large := filepath.Join(t.TempDir(), "large.yaml")
	if err := os.WriteFile(large, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(large, maxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{large: "larger than 33554432 bytes", t.TempDir(): "not a regular file", large + ".absent": "large.yaml.absent"} {
		if _, err := Load(settingsOf(t, map[string]string{"minnow.seed": path})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestKeysGoWhereAProducerSendsThem(t *testing.T) {
	random, partitioner := rand.New(rand.NewPCG(1, 2)), kgo.StickyKeyPartitioner(nil).ForTopic("t")
	for range 2000 {
		key, partitions := make([]byte, random.IntN(20)), 1+random.IntN(100)
		for i := range key {
			key[i] = byte(random.Uint32())
		}
		if got, want := PartitionOfKey(key, int32(partitions)), partitioner.Partition(&kgo.Record{Key: key}, partitions); int(got) != want {
			t.Fatalf("the key %x goes to partition %d of %d, want %d", key, got, partitions, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("topics:\n- name: t\n  configs: &c {retention.ms: 1}\n  records: [{key: a, value: *c, headers: [{a: b}], timestamp: 1}]")
	f.Add(`{"topics": [{"name": "t", "records": [{"valueBase64": "aGk="}]}]}`)
	settings := settingsOf(f, nil)
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := parse([]byte(file), settings, time.Unix(0, 0)); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("no line in %q", err)
		}
	})
}
