package log

import (
	"errors"
	"slices"
	"sort"

	"github.com/minnow/minnow/log/journal"
)

// seekBytes is the distance between the positions that an inspection remembers, at which ReadPart can
// begin.
const seekBytes = 1 << 20

// ErrAlsoLost is the error of a damaged replica that is asked for offsets in one of its own holes.
var ErrAlsoLost = errors.New("this replica has lost those offsets too")

// ReadPart returns an inspected replica's valid batches from an offset on, for another replica that
// has lost them. With ErrAlsoLost, the part's To is the next offset that this replica has. It may run
// concurrently with itself, Contains and SavePatch, but not with Repair or RepairFromPatches.
func (n *Inspection) ReadPart(offset, maxBytes int64) (part Part, err error) {
	part = Part{From: offset, To: offset, Purged: n.Purged}
	i := slices.IndexFunc(n.segments, func(p *inspectedSegment) bool { return p.end > offset })
	if i < 0 || offset < n.Start {
		part.To = max(offset, n.Start)
		return part, ErrAlsoLost
	}
	p := n.segments[i]
	from, to := boundary{offset: p.base}, boundary{p.end, p.size}
	for _, h := range p.holes {
		if h.to.offset <= offset {
			from = h.to
			continue
		}
		if h.from.offset <= offset {
			part.To = h.to.offset
			return part, ErrAlsoLost
		}
		to = h.from
		break
	}
	if j := sort.Search(len(p.seeks), func(j int) bool { return p.seeks[j].offset > offset }); j > 0 && p.seeks[j-1].position > from.position {
		from = p.seeks[j-1]
	}
	if from.position == to.position {
		part.To = to.offset
		return part, nil
	}
	s := newSegment(p.segmentID)
	if err := n.log.openFile(s); err != nil {
		return part, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	for c := n.log.scan(s, from, to.position); c.more(); {
		b, err := p.fixedBatch(c)
		if err != nil {
			return part, err
		}
		if len(part.Batches) > 0 && int64(len(part.Batches)+len(b)) > maxBytes {
			return part, nil
		}
		if b.LastOffset() >= offset {
			part.Batches, part.To = append(part.Batches, b...), b.LastOffset()+1
		}
		c.advance(b)
	}
	part.To = to.offset
	return part, nil
}

// Contains reports whether an inspected replica has an offset in the given leader epoch.
func (n *Inspection) Contains(position EpochOffset) bool {
	return n.epochs.contains(position, n.StoredEnd)
}

// ReadPart is Inspection.ReadPart for a replica that is open.
func (l *Log) ReadPart(offset int64, maxBytes int32) (Part, error) {
	fetched, err := l.Read(offset, ToLogEnd, maxBytes, true)
	defer fetched.Records.Release()
	part := Part{From: offset, To: fetched.Next, Purged: l.Purged()}
	if err == nil {
		part.Batches, err = fetched.Records.AppendTo(nil)
	}
	return part, err
}

// Contains reports whether the log has an offset in the given leader epoch.
func (l *Log) Contains(position EpochOffset) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.contains(position, l.offsets.End)
}

// Truncations counts how often the log has been truncated or reset since it was opened.
func (l *Log) Truncations() uint32 { return l.truncations.Load() }

// contains reports whether the epoch is in the list, and ends after the offset.
func (e epochs) contains(position EpochOffset, logEnd int64) bool {
	i := slices.IndexFunc(e, func(start journal.EpochStart) bool { return start.Epoch == position.Epoch })
	return i >= 0 && position.Offset < logEnd && (i+1 == len(e) || position.Offset < e[i+1].Offset)
}
