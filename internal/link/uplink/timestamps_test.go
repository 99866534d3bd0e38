//go:build synctests

package uplink

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/link/uplink/servicetest"
)

const day = 24 * time.Hour

// stamp writes a record for each distance from the true time, and returns them.
func (m *machine) stamp(topic string, distances ...time.Duration) []*kgo.Record {
	records := numbered(topic, 0, 0, len(distances), 10)
	for i, distance := range distances {
		records[i].Timestamp = time.Now().Add(distance)
		records[i].Headers = []kgo.RecordHeader{{Key: "own", Value: []byte("header")}}
	}
	m.produce(records...)
	return records
}

// wantTimestamps says for each record whether it has its own timestamp (kept), the true
// time (now) or none. The last two must have the original in a header.
func (m *machine) wantTimestamps(topic string, written []*kgo.Record, want string) {
	m.Helper()
	var got []string
	for i, record := range m.consume(topic) {
		original, headers := written[i].Timestamp.UnixMilli(), fmt.Sprintf("%s", record.Headers)
		hasOriginal := headers == "[{own header} {minnow.uplink.timestamp "+strconv.FormatInt(original, 10)+"}]"
		switch {
		case record.Timestamp.UnixMilli() == original && headers == "[{own header}]":
			got = append(got, "kept")
		case hasOriginal && record.Timestamp.UnixMilli() == noTimestamp:
			got = append(got, "none")
		case hasOriginal && time.Since(record.Timestamp).Abs() < time.Minute:
			got = append(got, "now")
		default:
			got = append(got, record.Timestamp.String()+headers)
		}
	}
	if strings.Join(got, " ") != want {
		m.Errorf("the timestamps in %s are %q, not %q", topic, got, want)
	}
}

func anyTimestamps() []string {
	return []string{"log.message.timestamp.after.max.ms", "9223372036854775807", "log.retention.ms", "-1"}
}

func TestRecordsThatWouldBeRefusedOrExpireArriveAndStay(t *testing.T) {
	distances := []time.Duration{-80 * 365 * day, -8 * day, -7*day + time.Hour, -5 * day, -40 * time.Minute, -time.Minute, 10 * time.Minute, 2 * time.Hour, 400 * day}
	for name, c := range map[string]struct {
		configs []string
		service servicetest.Service
		want    string
	}{
		"defaults":           {want: "now now now kept kept kept kept now now"},
		"a short retention":  {configs: []string{"retention.ms", "3600000"}, want: "now now now now now kept kept now now"},
		"no retention":       {configs: []string{"retention.ms", "-1"}, want: "kept kept kept kept kept kept kept now now"},
		"compaction":         {configs: []string{"cleanup.policy", "compact"}, want: "kept kept kept kept kept kept kept now now"},
		"any time ahead":     {configs: []string{"message.timestamp.after.max.ms", "9223372036854775807"}, want: "now now now kept kept kept kept kept kept"},
		"no records named":   {service: servicetest.Service{NamesNoRecords: true}, want: "now now now kept kept kept kept now now"},
		"configs are hidden": {service: servicetest.Service{HidesConfigs: true}, want: "now now now now now kept kept now now"},
		"tight limits": {
			configs: []string{"message.timestamp.before.max.ms", "3600000", "message.timestamp.after.max.ms", "0"},
			want:    "now now now now kept kept now now now",
		},
		"tight limits that are hidden": {
			configs: []string{"message.timestamp.before.max.ms", "30000", "message.timestamp.after.max.ms", "0"},
			service: servicetest.Service{HidesConfigs: true}, want: "now now now now now now now now now",
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, eagerCleanups(), func(w *world) {
				w.hub.createTopic("site.t", 1, append(c.configs, "segment.ms", "1000", "min.compaction.lag.ms", "0")...)
				site := w.startSiteBehind(&c.service, anyTimestamps()...)
				site.createTopic("t", 1)
				written := site.stamp("t", distances...)
				site.awaitCaughtUp()
				w.wait(5 * time.Second)
				w.hub.wantTimestamps("site.t", written, c.want)
				r := site.report()
				if site.wantEvents(EventRestamped); r.RestampedRecords != int64(strings.Count(c.want, "now")) || r.Failures > 0 ||
					strings.Contains(r.Events[0].Message, "DESCRIBE_CONFIGS") != c.service.HidesConfigs {
					w.Errorf("the report is %+v", r)
				}
			})
		})
	}
}

func TestTheCurrentTimeIsTheUpstreamsWhateverTheSitesClockSays(t *testing.T) {
	for name, c := range map[string]struct {
		clockError time.Duration
		// atLeastOnce is what an uplink achieves that has no way to read the upstream's clock.
		atLeastOnce string
	}{
		"1970": {-80 * 365 * day, "none kept"}, "a year behind": {-365 * day, ""}, "hours ahead": {3 * time.Hour, "none none"}, "years ahead": {3000 * day, "none none"},
	} {
		for _, mode := range []string{"exactly once", "positions with CreateTime", "at least once"} {
			if mode == "at least once" && c.atLeastOnce == "" {
				continue
			}
			t.Run(name+", "+mode, func(t *testing.T) {
				simulate(t, eagerCleanups(), func(w *world) {
					site, want := w.newMachine("site", siteSettings(anyTimestamps()...)...), "now kept"
					switch site.clockError = c.clockError; mode {
					case "positions with CreateTime":
						w.hub.createTopic("minnow-uplink-positions", 1, "cleanup.policy", "compact")
					case "at least once":
						site.set("minnow.uplink.delivery", "at-least-once")
						want = c.atLeastOnce
					}
					site.start()
					site.createTopic("t", 1)
					written := site.stamp("t", c.clockError, 0)
					site.awaitCaughtUp()
					w.wait(5 * time.Second)
					w.hub.wantTimestamps("site.t", written, want)
				})
			})
		}
	}
}

func TestABacklogOlderThanTheUpstreamsRetentionStays(t *testing.T) {
	simulate(t, append(eagerCleanups(), "log.retention.ms", "120000"), func(w *world) {
		site := w.startSite()
		site.createTopic("t", 1)
		site.awaitCaughtUp()
		restore := site.cutLink()
		written := site.stamp("t", 0, 0)
		w.wait(3 * time.Minute)
		restore()
		site.awaitCaughtUp()
		w.wait(30 * time.Second)
		w.hub.wantTimestamps("site.t", written, "now now")
	})
}

func TestAChainKeepsTheFirstOriginalTimestamp(t *testing.T) {
	simulate(t, []string{"log.retention.ms", "60000"}, func(w *world) {
		middle := w.newMachine("middle", "minnow.uplink.bootstrap.servers", "hub:9092")
		restore := middle.cutLink()
		middle.start()
		site := w.startSite("minnow.uplink.bootstrap.servers", "middle:9092")
		site.createTopic("t", 1)
		written := site.stamp("t", -30*day)
		site.awaitCaughtUp()
		w.wait(2 * time.Minute)
		restore()
		middle.awaitCaughtUp()
		w.hub.wantTimestamps("site.t", written, "now")
	})
}
