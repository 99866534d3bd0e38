package api

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

func TestEveryRowHasEveryColumn(t *testing.T) {
	seen := make(map[int16]bool)
	for _, r := range table() {
		name := kmsg.NameForKey(r.key)
		if seen[r.key] {
			t.Errorf("%s has two rows", name)
		}
		seen[r.key] = true
		if r.minVersion > r.maxVersion || r.maxVersion > kmsg.RequestForKey(r.key).MaxVersion() {
			t.Errorf("%s has the versions %d to %d", name, r.minVersion, r.maxVersion)
		}
		if r.cost.maxFrameBytes == 0 || r.cost.entryBytes == 0 || r.destination == 0 || r.errorPlace == 0 || r.decode == nil {
			t.Errorf("%s has a column with a zero value: %+v", name, r)
		}
	}
}

func TestTheErrorPlaceOfEveryRowFitsItsResponse(t *testing.T) {
	// The first versions of these have no error code at the top.
	lateTopCode := map[kmsg.Key]bool{kmsg.DescribeLogDirs: true, kmsg.ElectLeaders: true}
	for _, r := range table() {
		key := kmsg.Key(r.key)
		_, hasTopCode := reflect.TypeOf(key.Response()).Elem().FieldByName("ErrorCode")
		if r.errorPlace == reject.Nowhere && (r.destination.isCoordinator() || hasTopCode && !lateTopCode[key]) {
			t.Errorf("%s needs a place for its errors", key.Name())
		}
		// This panics if the response lacks a field that the place needs.
		if response := reject.All(key.Request(), r.errorPlace, errcode.NotCoordinator); (response == nil) != (r.errorPlace == reject.Nowhere) {
			t.Errorf("%s is rejected with %v", key.Name(), response)
		}
	}
}
