package dataclock

import (
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Check returns an error unless file is a saved history.
func Check(file []byte) error {
	_, _, err := decode(file)
	return err
}

// EstimateHistory returns a saved history for data that comes without one, from its newest
// timestamp and the time at which it was copied.
func EstimateHistory(newest, copied time.Time) []byte {
	newestMillis, copiedMillis := newest.UnixMilli(), copied.UnixMilli()
	if newestMillis < 0 || max(copiedMillis-newestMillis, newestMillis-copiedMillis) <= maxDowntimeMillis {
		return encode(history{{from: copiedMillis, to: copiedMillis}}, false)
	}
	// The broker had long been stopped, or its clock was wrong. As in Restore, that time does not count.
	return encode(history{
		{from: newestMillis, to: newestMillis},
		{from: copiedMillis, to: copiedMillis, offset: min(newestMillis-copiedMillis, 0)},
	}, false)
}

// SavePaused durably writes a saved history, marked so that no time passes between
// its end and the Restore that reads it.
func SavePaused(files vfs.FS, path string, file []byte) error {
	saved, _, err := decode(file)
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(files, path, encode(saved, true))
}
