package backup

import (
	"time"

	"github.com/minnow/minnow/internal/platform/dataclock"
)

// pauseClock gives the restored directory a data clock that stands where the backup
// left it, until a broker starts. So the time that the archive was stored does not
// count towards the age of its records, offsets, producers and transactional ids.
// newest is the latest timestamp of its records.
func (r *restorer) pauseClock(newest time.Time) error {
	if r.Archive.Kind != Full {
		return nil
	}
	history := r.Archive.clock
	if dataclock.Check(history) != nil {
		history = dataclock.EstimateHistory(newest, r.Archive.Created)
	}
	return dataclock.SavePaused(r.files, r.dir.ClockPath(), history)
}
