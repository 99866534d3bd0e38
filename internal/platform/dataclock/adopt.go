package dataclock

import "slices"

// Adopt merges in the part of another machine's History that precedes this clock's own. A broker that
// joins a cluster copies records from before jumps or restores that it did not see, and must not
// overestimate their age.
//
// Adopting never makes a timestamp older, so a peer's wrong clock cannot cause a deletion here.
func (c *Clock) Adopt(file []byte) error {
	theirs, _, err := decode(file)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.ContainsFunc(c.history, func(e period) bool { return e.from == theirs[0].from }) {
		return nil // It was adopted before.
	}
	// Align the two histories at the present, which works even if the two wall clocks disagree.
	shift := c.observe() + c.history.last().offset - (theirs.last().to + theirs.last().offset)
	first := c.history[0]
	var earlier history
	for _, e := range theirs {
		if e.from+e.offset+shift < first.from+first.offset {
			earlier = append(earlier, period{from: e.from, to: e.to, offset: max(e.offset+shift, first.offset)})
		}
	}
	if len(earlier) < 2 {
		return nil // The other clock did not jump before this clock's history began.
	}
	merged := slices.Concat(earlier, c.history)
	c.history = merged[max(len(merged)-maxPeriods, 0):]
	c.announceChange()
	return nil
}
