package minnowtest_test

import (
	"testing"
	"time"

	"github.com/minnow/minnow/minnowtest"
)

func TestARecordPastItsRetentionIsRefusedUnlessAllowed(t *testing.T) {
	t.Parallel()
	f := startFailing(t, minnowtest.WithTopic("t", 1))
	old := minnowtest.Record{Value: []byte("old"), Timestamp: time.UnixMilli(1_700_000_000)}
	f.want("looks like seconds", func() { f.Produce("t", value("first"), old) })
	old.AllowExpired = true
	f.want("", func() { f.Produce("t", old) })
	wantValues(t, f.Records("t"), "old")
}
