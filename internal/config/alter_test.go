package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// edits reads "OPERATION KEY[=VALUE]" items that are separated by " | ".
func edits(text string) []Edit {
	var list []Edit
	for item := range strings.SplitSeq(text, " | ") {
		operation, pair, _ := strings.Cut(item, " ")
		name, value, hasValue := strings.Cut(pair, "=")
		edit := Edit{Name: name, Op: kmsg.IncrementalAlterConfigOp(slices.Index([]string{"set", "delete", "append", "subtract"}, operation))}
		if hasValue {
			edit.Value = &value
		}
		list = append(list, edit)
	}
	return list
}

type editTest struct {
	before, edits, after string
	code                 int16
}

func checkEditing(t *testing.T, edit func(map[string]string, []Edit) (map[string]string, error), tests []editTest) {
	t.Helper()
	for _, test := range tests {
		before := pairs(test.before)
		var after map[string]string
		err := CheckEdits(edits(test.edits))
		if err == nil {
			after, err = edit(before, edits(test.edits))
		}
		if errcode.Of(err) != test.code || err == nil && !maps.Equal(after, pairs(test.after)) || !maps.Equal(before, pairs(test.before)) {
			t.Errorf("%.80q on %q: got %q, %v; want %q, %s", test.edits, test.before, after, err, test.after, errcode.Name(test.code))
		}
	}
}

func TestEditingATopic(t *testing.T) {
	checkEditing(t, EditTopic, []editTest{
		{"segment.ms=1", "set retention.ms=2", "segment.ms=1 | retention.ms=2", errcode.None},
		{"segment.ms=1", "delete segment.ms | delete unknown", "", errcode.None},
		{"", "append cleanup.policy=compact", "cleanup.policy=delete,compact", errcode.None},
		{"cleanup.policy=", "append cleanup.policy=compact,compact,", "cleanup.policy=compact", errcode.None},
		{"cleanup.policy=compact,delete", "subtract cleanup.policy=compact,other", "cleanup.policy=delete", errcode.None},
		{"", "subtract cleanup.policy=delete", "cleanup.policy=", errcode.None},
		{"", "append cleanup.policy=other", "", errcode.InvalidConfig},
		{"", "append retention.ms=1", "", errcode.InvalidConfig},
		{"", "subtract unknown=1", "", errcode.InvalidConfig},
		{"min.compaction.lag.ms=5", "set max.compaction.lag.ms=4", "", errcode.InvalidConfig},
		{"", "set retention.ms", "", errcode.InvalidRequest},
		{"", "set retention.ms=1 | delete retention.ms", "", errcode.InvalidRequest},
		{"", "multiply retention.ms=1", "", errcode.UnknownServerError},
	})
}

func TestEditingABroker(t *testing.T) {
	var large []string
	for i := range 33 {
		large = append(large, "set key"+strconv.Itoa(i)+"="+strings.Repeat("x", 32767))
	}
	either := []editTest{
		{"", "set log.retention.ms=5", "log.retention.ms=5", errcode.None},
		{"", "append log.cleanup.policy=compact", "log.cleanup.policy=delete,compact", errcode.None},
		{"", "set unknown=1 | delete log.retention.hours", "unknown=1", errcode.None},
		{"", "set num.io.threads=16", "num.io.threads=16", errcode.None},
		{"", "set listener.name.a.max.connections=1", "listener.name.a.max.connections=1", errcode.None},
		{"", "append log.retention.ms=1", "", errcode.InvalidConfig},
		{"", "set unknown=" + strings.Repeat("x", 32768), "", errcode.InvalidConfig},
	}
	for _, refused := range []string{
		"set log.retention.ms=0", "set log.retention.ms=x", "set log.retention.hours=1", "multiply log.retention.ms=1",
		"set minnow.durability=os", "set listeners=A://:1", "set ssl.keystore.type=JKS", "set listener.name.a.ssl.keystore.location=a",
		"set num.io.threads=17", "set num.io.threads=3", "set leader.replication.throttled.rate=-1", "set max.connections.per.ip=0",
		"set listener.name.a.max.connections=x", "set cordoned.log.dirs=other", "set log.local.retention.ms=-1",
		"set log.cleaner.min.compaction.lag.ms=5 | set log.cleaner.max.compaction.lag.ms=4", strings.Join(large, " | "),
	} {
		either = append(either, editTest{edits: refused, code: errcode.InvalidRequest})
	}
	s := resolve(t)
	checkEditing(t, s.EditBroker, append(either, editTest{"", "set cordoned.log.dirs=*", "cordoned.log.dirs=*", errcode.None}))
	checkEditing(t, s.EditClusterDefaults, append(either, editTest{"", "set cordoned.log.dirs=*", "", errcode.InvalidRequest}))
}

func TestConfigsWithoutEffectAreNamed(t *testing.T) {
	if got := InertTopicConfigs(pairs("preallocate=true | retention.ms=1")); !slices.Equal(got, []string{"preallocate"}) {
		t.Errorf("for a topic: %q", got)
	}
	if got := InertBrokerConfigs(pairs("unknown=1 | log.retention.ms=1 | num.io.threads=9")); !slices.Equal(got, []string{"num.io.threads", "unknown"}) {
		t.Errorf("for a broker: %q", got)
	}
}
