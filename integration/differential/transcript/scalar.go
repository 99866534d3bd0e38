package transcript

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Scope is what a Normaliser must know of the broker and of the run.
type Scope struct {
	Port    int       // of the listener that the scenario talks to
	Prefix  string    // starts each topic, group and transactional id of this run; see NamePrefix
	Started time.Time // a time between this and the present is "now"
	Origin  int64     // times that scenarios choose are shown as distances from this one
}

// NamePrefix returns the prefix for the names of one run. Many runs share a
// broker, and each is blind to the others' entries in a listing. The names of a
// run's twin differ from its own but have the same Java hash, so that both can
// play on one broker and meet the same partitions of the internal topics.
func NamePrefix(run uint32, twin bool) string {
	if twin {
		return fmt.Sprintf("run%08xBB-", run)
	}
	return fmt.Sprintf("run%08xAa-", run)
}

const (
	noID           = "no id"
	base64IDLength = 22
)

var (
	anyPrefix    = regexp.MustCompile(`\brun[0-9a-f]{8}(Aa|BB)-`)
	memberSuffix = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	hostAndPort  = regexp.MustCompile(`((?:127\.0\.0\.1|localhost)[: ])\d{4,5}\b`)
)

// foreign reports whether a list's entry belongs to other runs.
func (s Scope) foreign(path string, entry reflect.Value) bool {
	if entry.Kind() != reflect.Struct {
		return false
	}
	for _, field := range []string{"Topic", "Group", "GroupID", "TransactionalID", "Name"} {
		value := reflect.Indirect(entry.FieldByName(field))
		if value.Kind() != reflect.String {
			continue
		}
		name := value.String()
		// The size of an internal topic is the work of all runs.
		shared := path == "DescribeLogDirs.Dirs.Topics" && strings.HasPrefix(name, "__")
		return shared || anyPrefix.MatchString(name) && !strings.HasPrefix(name, s.Prefix)
	}
	return false
}

// errorName renders an error code as the trees do.
func errorName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	if known := kerr.TypedErrorForCode(code); known.Code == code {
		return known.Message
	}
	return strconv.Itoa(int(code))
}

func (n *Normaliser) scalar(path string, value reflect.Value) string {
	field := path[strings.LastIndexByte(path, '.')+1:]
	switch value.Kind() {
	case reflect.Array:
		if value.IsZero() {
			return noID
		}
		return n.alias("id", fmt.Sprint(value.Interface()))
	case reflect.String:
		return n.stringField(field, value.String())
	case reflect.Bool, reflect.Float64:
		return fmt.Sprint(value.Interface())
	default:
		return n.numberField(path, field, value.Convert(reflect.TypeFor[int64]()).Int())
	}
}

func (n *Normaliser) stringField(field, value string) string {
	switch {
	case value == "":
		return emptyText
	case strings.HasSuffix(field, "ErrorMessage"), field == "Documentation":
		return freeText
	case field == "MemberID" && len(value) == base64IDLength:
		return strconv.Quote(n.alias("member", value))
	case field == "ClusterID":
		return n.alias("cluster", value)
	case field == "Dir", field == "Value" && strings.HasPrefix(value, "/"):
		return "<directory>"
	}
	return n.text(value)
}

func (n *Normaliser) numberField(path, field string, value int64) string {
	switch {
	case strings.HasSuffix(field, "ErrorCode"):
		return errorName(int16(value))
	case field == "ApiKey":
		return kmsg.NameForKey(int16(value))
	case value < 0:
	case field == "ProducerID", field == "ProducerIDFilters":
		return n.alias("producer", strconv.FormatInt(value, 10))
	case field == "FinalizedFeaturesEpoch",
		strings.HasPrefix(path, "DescribeQuorum.") && value > 0 && (field == "LeaderEpoch" || field == "HighWatermark" || field == "LogEndOffset"):
		return "<metadata position>"
	case value == 0:
	case field == "SessionID":
		return n.alias("session", strconv.FormatInt(value, 10))
	case field == "Port":
		return n.alias("port", strconv.FormatInt(value, 10))
	case field == "TotalBytes", field == "UsableBytes":
		return "<disk size>"
	case strings.HasSuffix(field, "Timestamp"), field == "LogAppendTime":
		return n.time(value)
	}
	return strconv.FormatInt(value, 10)
}

func (n *Normaliser) time(millis int64) string {
	const slack = 10 * time.Minute // Kafka reports some times that it noted a while ago
	at := time.UnixMilli(millis)
	switch {
	case at.After(n.scope.Started.Add(-slack)) && at.Before(time.Now().Add(slack)):
		return "now"
	case millis > n.scope.Origin/2:
		return fmt.Sprintf("origin%+d", millis-n.scope.Origin)
	}
	return strconv.FormatInt(millis, 10)
}

func (n *Normaliser) text(value string) string {
	if len(value) < 4096 { // Longer ones are padding, and slow to search.
		value = n.withoutIDs(value)
	}
	if len(value) > 120 {
		value = fmt.Sprintf("%s... (%d bytes, CRC %08x)", value[:40], len(value), crc32.ChecksumIEEE([]byte(value)))
	}
	return strconv.Quote(value)
}

func (n *Normaliser) withoutIDs(text string) string {
	text = strings.ReplaceAll(text, n.scope.Prefix, "")
	text = hostAndPort.ReplaceAllString(text, "$1<port>")
	return memberSuffix.ReplaceAllStringFunc(text, func(id string) string { return n.alias("member", id) })
}

func (n *Normaliser) alias(kind, actual string) string {
	key := kind + " " + actual
	if n.aliases[key] == "" {
		if n.peeking {
			return "<new " + kind + ">"
		}
		n.counts[kind]++
		n.aliases[key] = fmt.Sprintf("<%s %d>", kind, n.counts[kind])
	}
	return n.aliases[key]
}
