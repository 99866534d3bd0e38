package datadir

import (
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
)

func mustOpenLosses(t *testing.T, files *memfs.FS) *Losses {
	t.Helper()
	losses, err := openLosses(files, lossesName, 1)
	if err != nil {
		t.Fatal(err)
	}
	return losses
}

func TestADamagedListOfLossesIsItselfALoss(t *testing.T) {
	files := memfs.New()
	if err := mustOpenLosses(t, files).Record(Loss{Topic: "t", Cause: LossQuarantine}); err != nil {
		t.Fatal(err)
	}
	if err := files.FlipBit(lossesName, 20, 0); err != nil {
		t.Fatal(err)
	}
	listed := mustOpenLosses(t, files).List().Losses
	if len(listed) != 1 || listed[0].Cause != LossUnlisted {
		t.Fatalf("got %v", listed)
	}
	if err := mustOpenLosses(t, files).Merge(LossList{Acknowledged: []string{listed[0].ID}}); err != nil {
		t.Fatal(err)
	}
	if listed := mustOpenLosses(t, files).List().Losses; len(listed) > 0 {
		t.Errorf("after its acknowledgement, got %v", listed)
	}
}

func TestOneEntryStandsForTheLossesPastTheLimit(t *testing.T) {
	losses := mustOpenLosses(t, memfs.New())
	var many []Loss
	for partition := range int32(maxLosses + 10) {
		many = append(many, Loss{Topic: "t", Partition: partition, Cause: LossMissingFiles})
	}
	for range 2 {
		if err := losses.Record(many...); err != nil {
			t.Fatal(err)
		}
	}
	causes := make(map[string]int)
	for _, loss := range losses.List().Losses {
		causes[loss.Cause]++
	}
	if causes[LossMissingFiles] != maxLosses || causes[LossUnlisted] != 1 {
		t.Errorf("got %v", causes)
	}
}
