package seed

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.yaml.in/yaml/v3"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/units"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// parser reads topics, and checks them against a broker's settings.
type parser struct {
	reader
	settings *config.Settings
	now      time.Time
	builder  batch.Builder

	// directory holds the seed file. Paths of schema files are relative to it.
	directory string
	// schemasBySubject has indexes into Seed.Schemas.
	schemasBySubject              map[string][]int
	schemaFileBytes, encodedBytes int
}

// parse reads a file's content. Its error begins with a line number.
func parse(data []byte, settings *config.Settings, now time.Time) (*Seed, error) {
	roots, err := documents(data)
	if err != nil {
		return nil, err
	}
	seed, lines := &Seed{Path: config.Seed.Get(settings), settings: settings, loaded: now}, make(map[string]int)
	p := &parser{settings: settings, now: now, directory: filepath.Dir(seed.Path), schemasBySubject: make(map[string][]int)}
	p.budgetBytes = maxExpansion*len(data) + expansionAllowanceBytes
	var topicLists []*yaml.Node
	for _, top := range roots {
		fields := p.fields(top, "the file", "topics", "schemas")
		topicLists = append(topicLists, fields["topics"])
		for _, node := range p.list(fields["schemas"], "schemas") {
			schema := p.schema(node)
			p.schemasBySubject[schema.Subject] = append(p.schemasBySubject[schema.Subject], len(seed.Schemas))
			seed.Schemas = append(seed.Schemas, schema)
		}
	}
	for _, list := range topicLists {
		for _, node := range p.list(list, "topics") {
			topic := p.topic(node)
			if line, isRepeated := lines[topic.Name]; isRepeated {
				p.fail(node, "the topic %s is also on line %d", topic.Name, line)
			}
			if p.err != nil {
				return nil, p.err
			}
			seed.Topics, lines[topic.Name] = append(seed.Topics, topic), topic.Line
		}
	}
	if p.err == nil && len(seed.Topics)+len(seed.Schemas) == 0 {
		return nil, errors.New("line 1: there are no topics: list them under the field topics")
	}
	return seed, p.err
}

func (p *parser) topic(node *yaml.Node) Topic {
	fields := p.fields(node, "a topic", "name", "partitions", "replicas", "configs", "records", "allowExpired", "keySchema", "valueSchema")
	topic := Topic{Name: p.text(fields["name"], "name"), Line: node.Line}
	switch err := metadata.ValidateTopicName(topic.Name); {
	case topic.Name == "":
		p.fail(node, "a topic needs a name")
	case err != nil:
		p.fail(fields["name"], "%s is not a topic name: use up to 249 letters, digits, dots, underscores or dashes", quote(topic.Name))
	case metadata.IsInternal(topic.Name):
		p.fail(fields["name"], "only the broker writes to %s", topic.Name)
	}

	// If --topic names the same topic, it supplies the values that the file omits.
	fromFlag, all := config.TopicSpec{Partitions: -1, Replicas: -1}, p.settings.StartupTopics()
	if i := slices.IndexFunc(all, func(spec config.TopicSpec) bool { return spec.Name == topic.Name }); i >= 0 {
		fromFlag = all[i]
	}
	topic.Partitions = int32(p.integer(fields["partitions"], "partitions", 1, math.MaxInt32, int64(fromFlag.Partitions)))
	topic.Replicas = int16(p.integer(fields["replicas"], "replicas", 1, math.MaxInt16, int64(fromFlag.Replicas)))
	if fromFlag.Partitions > 0 && fromFlag.Partitions != topic.Partitions || fromFlag.Replicas > 0 && fromFlag.Replicas != topic.Replicas {
		p.fail(node, "the topic %s is also given with --topic, with other counts", topic.Name)
	}
	if topic.Partitions < 0 {
		topic.Partitions = config.NumPartitions.Get(p.settings)
	}
	if allow := p.resolve(fields["allowExpired"]); allow != nil && allow.Decode(&topic.allowsExpired) != nil {
		p.fail(fields["allowExpired"], "allowExpired must be true or false")
	}
	topic.Configs = p.configs(fields["configs"], fromFlag.Configs())
	topic.keySchema, topic.valueSchema = p.encoding(fields["keySchema"], true), p.encoding(fields["valueSchema"], false)
	if records := p.records(&topic, fields["records"]); topic.keySchema != nil || topic.valueSchema != nil {
		topic.unencoded = records
	} else {
		p.assignPartitions(&topic, records)
	}
	return topic
}

func (p *parser) configs(node *yaml.Node, configs map[string]string) map[string]string {
	entries := p.entries(node, "configs", 0)
	for _, e := range entries {
		var items []string
		switch value := p.resolve(e.value); {
		case value == nil:
			p.fail(e.at, "the config %s has no value", quote(e.name))
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				items = append(items, p.text(item, quote(e.name)))
			}
		default:
			items = append(items, p.text(value, quote(e.name)))
		}
		value, err := units.ParseConfig(e.name, strings.Join(items, ","))
		if err != nil {
			p.fail(e.at, "%v", err)
		}
		configs[e.name] = value
	}
	if err := config.ValidateTopic(configs); err != nil && p.err == nil {
		// Point at the config that gives the same error alone. There is none if two configs conflict.
		for _, e := range entries {
			if alone := config.ValidateTopic(map[string]string{e.name: configs[e.name]}); alone != nil && alone.Error() == err.Error() {
				node = e.at
			}
		}
		p.fail(node, "%s", messageOf(err))
	}
	return configs
}

func (p *parser) records(topic *Topic, node *yaml.Node) (records []listedRecord) {
	for _, item := range p.list(node, "records") {
		if p.resolve(item) == nil {
			p.fail(item, "a record is empty: for one without a value, write value: null")
		}
		fields := p.fields(item, "a record", "key", "value", "headers", "partition", "timestamp", "keyBase64", "valueBase64")
		next := record{line: item.Line, Record: batch.Record{Key: p.textOrBase64(fields, "key"), Value: p.textOrBase64(fields, "value"), Headers: p.headers(fields["headers"])}}
		next.Timestamp, next.hasTimestamp = p.timestamp(fields["timestamp"])
		if cmp.Or(fields["value"], fields["valueBase64"]) == nil {
			p.fail(item, "a record lacks its value: for a tombstone, write value: null")
		}

		partition := int32(p.integer(fields["partition"], "partition", 0, int64(topic.Partitions)-1, -1))
		records = append(records, listedRecord{record: next, partition: partition, isKeyRaw: p.isBytes(fields, "key"), isValueRaw: p.isBytes(fields, "value")})
	}
	return records
}

// isBytes reports whether a record's key or value is given in base64.
func (p *parser) isBytes(fields map[string]*yaml.Node, name string) bool {
	node := fields[name]
	return fields[name+"Base64"] != nil || node != nil && node.ShortTag() == binaryTag
}

// assignPartitions checks a topic's records, and assigns each to a partition.
func (p *parser) assignPartitions(topic *Topic, records []listedRecord) {
	if p.err != nil {
		return
	}
	topic.records = make(map[int32][]record)
	rules, keyless := p.settings.Topic(topic.Configs).Batch, 0
	for _, listed := range records {
		next, partition := listed.record, listed.partition
		switch {
		case partition >= 0:
		case next.Key != nil:
			partition = PartitionOfKey(next.Key, topic.Partitions)
		default:
			partition, keyless = int32(keyless%int(topic.Partitions)), keyless+1
		}
		p.check(next.at(), next, &rules)
		if p.err != nil {
			return
		}
		topic.records[partition] = append(topic.records[partition], next)
	}
}

// textOrBase64 reads a key or value from its plain field, or from the field that gives it in base64.
func (p *parser) textOrBase64(fields map[string]*yaml.Node, name string) []byte {
	encoded := fields[name+"Base64"]
	if encoded == nil {
		return p.payload(fields[name], name)
	}
	if fields[name] != nil {
		p.fail(encoded, "a record has both %s and %[1]sBase64", name)
	}
	return p.base64(encoded, name+"Base64")
}

// headers reads a map or, so that a name can repeat, a list of maps. It returns
// the headers in their wire encoding.
func (p *parser) headers(node *yaml.Node) []byte {
	maps := []*yaml.Node{node}
	if opened := p.resolve(node); opened != nil && opened.Kind == yaml.SequenceNode {
		maps = opened.Content
	}
	var encoded []byte
	count := 0
	for _, pairs := range maps {
		for _, e := range p.entries(pairs, "headers", 0) {
			encoded = kbin.AppendVarintString(encoded, e.name)
			encoded = kbin.AppendVarintBytes(encoded, p.payload(e.value, "a header"))
			count++
		}
	}
	return append(binary.AppendVarint(nil, int64(count)), encoded...)
}

func (p *parser) timestamp(node *yaml.Node) (millis int64, isGiven bool) {
	if p.resolve(node) == nil {
		return p.now.UnixMilli(), false
	}
	text := p.text(node, "timestamp")
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil && millis >= 0 {
		if looksLikeSeconds(millis) {
			p.fail(node, "the timestamp %s looks like seconds: write %[1]s000, or a time such as 2026-01-31T12:00:00Z", text)
		}
		return millis, true
	}
	joined := strings.ReplaceAll(strings.Replace(strings.ToUpper(text), " ", "T", 1), " ", "")
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if instant, err := time.Parse("2006-01-02T15:04:05"+zone, joined); err == nil && instant.UnixMilli() >= 0 {
			return instant.UnixMilli(), true
		}
	}
	p.fail(node, "the timestamp %s must be a time with its zone, such as 2026-01-31T12:00:00Z, or milliseconds since 1970", quote(text))
	return 0, true
}

// check rejects a record that the topic would also reject from a producer.
func (p *parser) check(at *yaml.Node, next record, rules *batch.Rules) {
	p.builder.Reset(batch.Plain())
	p.builder.Add(next.Record)
	alone := p.builder.Finish()
	switch ahead := next.Timestamp - p.now.UnixMilli(); {
	case rules.Compacted && next.Key == nil:
		p.fail(at, "a record of a compacted topic needs a key")
	case len(alone) > int(rules.MaxBytes):
		p.fail(at, "the record takes %d bytes, and the topic's max.message.bytes is %d", len(alone), rules.MaxBytes)
	case rules.LogAppendTime && next.hasTimestamp:
		p.fail(at, "the record has a timestamp, but the topic's message.timestamp.type is LogAppendTime")
	case ahead > rules.AfterMaxMillis:
		p.fail(at, "the record's timestamp is further ahead than the topic's message.timestamp.after.max.ms allows")
	case -ahead > rules.BeforeMaxMillis:
		p.fail(at, "the record's timestamp is further back than the topic's message.timestamp.before.max.ms allows")
	}
}

func messageOf(err error) string {
	if message := errcode.MessageOf(err); message != nil {
		return *message
	}
	return err.Error()
}
