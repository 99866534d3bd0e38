package metadata

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/minnow/minnow/protocol/errcode"
)

func TestLatestDeletionsAreRememberedWithinABound(t *testing.T) {
	idOf := func(number int) (id [16]byte) {
		binary.BigEndian.PutUint64(id[:], uint64(number))
		return id
	}
	var remembered deletions
	for number := range 5 * minDeletions {
		remembered = remembered.with(idOf(number))
		if remembered.count > 2*minDeletions || remembered.count < min(number+1, minDeletions) {
			t.Fatalf("%d of %d deletions are remembered", remembered.count, number+1)
		}
	}
	if !remembered.contains(idOf(4*minDeletions)) || remembered.contains(idOf(0)) || remembered.contains(idOf(5*minDeletions)) {
		t.Error("the latest deletions are not the ones remembered")
	}
}

func TestTopicNameLength(t *testing.T) {
	if err := ValidateTopicName(strings.Repeat("a", 249)); err != nil {
		t.Error(err)
	}
	if err := ValidateTopicName(strings.Repeat("a", 250)); errcode.Of(err) != errcode.InvalidTopicException {
		t.Errorf("got %v", err)
	}
}
