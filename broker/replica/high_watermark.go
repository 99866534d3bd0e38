package replica

import "context"

// The high watermark of a replicated partition is stored in the manifest. After a
// restart the leader can then serve what was committed although too few replicas are
// in sync to commit it again, and a follower knows which records it must not truncate.
// The stored value may lag, by one flush of the manifest, but is never too high.

// restoreHighWatermark gives a log that has just been opened its stored high watermark.
func (p *Partition) restoreHighWatermark() error {
	manifest := p.topic.set.Dir.Manifest()
	stored := manifest.HighWatermark(p.key())
	restored := p.log.AdvanceHighWatermark(stored).HighWatermark
	if restored >= stored {
		return nil
	}
	// A power cut took unsynced records. Others will get their offsets, and must not pass for committed.
	manifest.SetHighWatermark(p.key(), restored)
	return manifest.Flush()
}

// storeHighWatermark gives the manifest the high watermark for its next flush. The only
// replica of a partition needs none, since all that it has is committed. The caller holds mu.
func (p *Partition) storeHighWatermark(offset int64) {
	if len(p.state.Replicas) > 1 && p.role < offline {
		p.topic.set.Dir.Manifest().SetHighWatermark(p.key(), offset)
	}
}

// flushHighWatermarks stores the high watermarks now, for a partition whose ISR has
// fallen below its minimum: a crash would otherwise hide its last committed records
// for as long as that lasts.
func (s *Set) flushHighWatermarks(context.Context, []*Partition) (again []*Partition) {
	_ = s.Dir.Manifest().Flush() // A failure is final, and the next periodic flush stops the broker.
	return nil
}
