package dataclock

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// A saved history is a checksummed file (see package vfs) that lists the periods, oldest first. Each
// period is three signed big-endian numbers of milliseconds:
//
//	| from, 8 bytes | to, 8 bytes | offset, 8 bytes |
//
// A history from a backup ends with one more byte, pausedMark. The time until it is restored does not
// count towards ages.
const (
	periodBytes = 24
	pausedMark  = 1
)

// Save writes the history up to now, durably.
func (c *Clock) Save(files vfs.FS, path string) error {
	return vfs.ReplaceFile(files, path, c.History())
}

// History returns what Save would write.
func (c *Clock) History() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observe()
	return encode(c.history, false)
}

func encode(periods history, isPaused bool) []byte {
	var payload []byte
	for _, e := range periods {
		for _, field := range []int64{e.from, e.to, e.offset} {
			payload = binary.BigEndian.AppendUint64(payload, uint64(field))
		}
	}
	if isPaused {
		payload = append(payload, pausedMark)
	}
	return vfs.AddChecksum(payload)
}

// Restore loads a saved history, and reports whether the clock has jumped or was paused since it was
// saved. It does nothing if the Clock already has a history, as when several brokers share it.
func (c *Clock) Restore(files vfs.FS, path string) (jumped bool, err error) {
	file, err := vfs.ReadFile(files, path)
	if err != nil {
		return false, err
	}
	saved, isPaused, err := decode(file)
	if err != nil {
		return false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.restored || len(c.history) > 1 {
		return false, nil
	}
	present, last := c.history[0], *saved.last()
	c.history, c.restored = saved, true
	switch downtime := present.from - last.to; {
	case isPaused:
		c.options.Logger.Info("the time since the backup does not count towards the age of the restored data", "backup", time.UnixMilli(last.to))
	case downtime >= -toleranceMillis && downtime <= maxDowntimeMillis:
		return false, nil
	default:
		c.options.Logger.Warn("the clock is far from where the last run left it, so the time between does not count towards the age of stored data",
			"from", time.UnixMilli(last.to), "to", time.UnixMilli(present.from))
		c.updateReliability(last.to, present.from)
	}
	present.offset = last.to + last.offset - present.from
	c.begin(present)
	return true, nil
}

func decode(file []byte) (saved history, isPaused bool, err error) {
	payload, err := vfs.VerifyChecksum(file)
	if err != nil {
		return nil, false, err
	}
	isPaused = len(payload)%periodBytes == 1 && payload[len(payload)-1] == pausedMark
	if isPaused {
		payload = payload[:len(payload)-1]
	}
	if len(payload) == 0 || len(payload)%periodBytes != 0 || len(payload) > maxPeriods*periodBytes {
		return nil, false, fmt.Errorf("%w: %d bytes are not a history of the clock", vfs.ErrCorrupt, len(payload))
	}
	field := func(index int) int64 { return int64(binary.BigEndian.Uint64(payload[8*index:])) }
	for ; len(payload) > 0; payload = payload[periodBytes:] {
		saved = append(saved, period{from: field(0), to: field(1), offset: field(2)})
	}
	return saved, isPaused, nil
}
