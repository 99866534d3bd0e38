package protocol

import "time"

// Deadline is a socket's read or write deadline. Changing a deadline reorders the runtime's timers,
// which is costly. So it is left alone if it is early by less than a thousandth of the timeout.
type Deadline struct {
	set func(time.Time) error
	at  time.Time
}

// NewDeadline takes a socket's SetReadDeadline or SetWriteDeadline.
func NewDeadline(set func(time.Time) error) Deadline { return Deadline{set: set} }

// Extend sets the deadline to timeout from now, or removes it if timeout is not positive.
func (d *Deadline) Extend(timeout time.Duration) error {
	var wanted time.Time
	if timeout > 0 {
		wanted = time.Now().Add(timeout)
		if early := wanted.Sub(d.at); early >= 0 && early < timeout/1024 {
			return nil
		}
	} else if d.at.IsZero() {
		return nil
	}
	d.at = wanted
	return d.set(wanted)
}
