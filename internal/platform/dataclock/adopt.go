package dataclock

import "slices"

// Adopt takes on what another machine's History says of the time before this clock's
// own began. A broker that joins a cluster copies records from before a jump or a
// restore that it did not see, and must not take them for older than they are.
//
// No stamp becomes older by it, so a peer's wrong clock cannot delete anything here.
func (c *Clock) Adopt(file []byte) error {
	theirs, _, err := decode(file)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.ContainsFunc(c.history, func(e era) bool { return e.from == theirs[0].from }) {
		return nil // It was adopted before.
	}
	// Both histories end at the present, which lines them up whatever the two wall clocks show.
	shift := c.observe() + c.history.last().offset - (theirs.last().to + theirs.last().offset)
	first := c.history[0]
	var earlier history
	for _, e := range theirs {
		if e.from+e.offset+shift < first.from+first.offset {
			earlier = append(earlier, era{from: e.from, to: e.to, offset: max(e.offset+shift, first.offset)})
		}
	}
	if len(earlier) < 2 {
		return nil // Their clock ran steadily until this one began.
	}
	merged := slices.Concat(earlier, c.history)
	c.history = merged[max(len(merged)-maxEras, 0):]
	c.announceChange()
	return nil
}
