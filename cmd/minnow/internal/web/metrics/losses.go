package metrics

import (
	"slices"
	"strconv"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/log/datadir"
)

// losses sends what the broker knows of the whole cluster's lost records.
func (s *scrape) losses(n *node.Node) {
	losses := slices.Clone(n.Losses())
	s.count(gauge("lost_ranges", "Ranges of lost records that no operator has acknowledged."), int64(len(losses)))
	info := gauge("lost_range_info", "Always 1, for each such range. An unknown offset is -1.", "id", "topic", "partition", "first", "last", "cause")
	decimal := func(number int64) string { return strconv.FormatInt(number, 10) }
	for _, loss := range largest(s, "losses", losses, func(loss datadir.Loss) int64 { return loss.Time.Unix() }) {
		s.emit(info, 1, loss.ID, loss.Topic, decimal(int64(loss.Partition)), decimal(loss.First), decimal(loss.Last), loss.Cause)
	}
}
