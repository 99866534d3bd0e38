package backup

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata/quorum"
)

const day = 24 * time.Hour

// restoredAt restores an archive, and starts it under default settings on a clock that shows now.
func restoredAt(t *testing.T, archive []byte, now time.Time) (*nodetest.Broker, *dataclock.Clock) {
	t.Helper()
	values := nodetest.SettingsOf("log.dirs", filepath.Join(t.TempDir(), "data"))
	settings, err := config.Resolve(config.Layer{Values: values})
	must(t, err)
	_, err = Restore(t.Context(), bytes.NewReader(archive), settings, quorum.Keys{})
	must(t, err)
	ahead := time.Until(now)
	clock := dataclock.New(dataclock.Options{Wall: func() time.Time { return time.Now().Add(ahead) }})
	b := &nodetest.Broker{T: t, Values: values, Options: node.Options{Clock: clock}}
	b.Start()
	return b, clock
}

// afterExpiry returns the first offset of "orders", and counts the offsets of "readers" and the transactional ids.
func afterExpiry(t *testing.T, b *nodetest.Broker) string {
	t.Helper()
	operator := kadm.NewClient(b.Client())
	var state string
	// The first round waits for the coordinators to load.
	for range 2 {
		must(t, b.Expire(t.Context()))
		starts, err := operator.ListStartOffsets(t.Context(), "orders")
		must(t, err)
		committed, _ := operator.FetchOffsets(t.Context(), "readers") // The group may have expired.
		transactions, err := operator.ListTransactions(t.Context(), nil, nil)
		must(t, err)
		state = fmt.Sprint(starts["orders"][0].Offset, len(committed), len(transactions))
	}
	return state
}

func TestTheTimeThatAnArchiveWasStoredDoesNotCountAsAge(t *testing.T) {
	archive, err := Verify(t.Context(), bytes.NewReader(firstFormat(t)))
	must(t, err)
	for _, stored := range []time.Duration{20 * day, 400 * day} {
		b, clock := restoredAt(t, firstFormat(t), archive.Created.Add(stored))
		if got := afterExpiry(t, b); got != "1 1 1" {
			t.Errorf("after %v, the first offset and the counts of offsets and transactional ids are %s", stored, got)
		}
		clock.Advance(8 * day)
		if got := afterExpiry(t, b); got != "5 0 0" {
			t.Errorf("eight days after the restore, they are %s", got)
		}
	}
}

func TestAnArchiveKeepsTheAgeOfItsRecordsAndItsLosses(t *testing.T) {
	clock := dataclock.New(dataclock.Options{})
	b := &nodetest.Broker{T: t, Values: nodetest.SettingsOf("log.dirs", t.TempDir(), "minnow.topics", "orders"), Options: node.Options{Clock: clock}}
	b.Start()
	record := kgo.Record{Topic: "orders", Timestamp: time.Now()}
	must(t, b.Client().ProduceSync(t.Context(), &record).FirstErr())
	must(t, b.Replicas().Dir.Losses().Record(datadir.Loss{Topic: "orders", Cause: datadir.LossQuarantine}))
	clock.Advance(3 * day)
	cut, err := snapshotOf(b.Node, false)
	must(t, err)
	defer cut.Release()
	var archive bytes.Buffer
	must(t, cut.Write(t.Context(), &archive))

	restored, _ := restoredAt(t, archive.Bytes(), time.Now().Add(20*day))
	if age := time.Duration(restored.AgeMillis(record.Timestamp.UnixMilli())) * time.Millisecond; age.Round(time.Hour) != 3*day {
		t.Errorf("a record that was three days old at the backup has the age %v", age)
	}
	if losses := restored.Losses(); len(losses) != 1 || losses[0].ID != b.Losses()[0].ID {
		t.Errorf("the losses are %v", losses)
	}
}
