package protocol

import "time"

// Deadline is a socket's deadline in one direction. Each change of one reorders the
// runtime's timers, so it stays as it is while that is under a thousandth too early.
type Deadline struct {
	set func(time.Time) error
	at  time.Time
}

// NewDeadline takes a socket's SetReadDeadline or SetWriteDeadline.
func NewDeadline(set func(time.Time) error) Deadline { return Deadline{set: set} }

// Extend gives the socket so long from now, or for ever if patience is not positive.
func (d *Deadline) Extend(patience time.Duration) error {
	var wanted time.Time
	if patience > 0 {
		wanted = time.Now().Add(patience)
		if early := wanted.Sub(d.at); early >= 0 && early < patience/1024 {
			return nil
		}
	} else if d.at.IsZero() {
		return nil
	}
	d.at = wanted
	return d.set(wanted)
}
