package replica

import "github.com/twmb/franz-go/pkg/kmsg"

// Uplink tracks how far each partition has been forwarded to another cluster. Package forwarding
// implements it. Opened and ReadTags are called only for topics that are forwarded.
type Uplink interface {
	// Opened is called when a replica's log has been opened.
	Opened(p *Partition)
	// Forwarded returns the first offset that has not been forwarded. Retention and compaction keep
	// the records from there on.
	Forwarded(p *Partition) (next int64, isForwarded bool)
	// EncodedMark returns the forwarded offset as a leader sends it to followers, or "" if the topic
	// is not forwarded.
	EncodedMark(p *Partition) string
	// ReadTags passes on the tagged fields of the leader's response to a follower's fetch.
	ReadTags(p *Partition, tags *kmsg.Tags)
	// Reconciled is called after replicas, their leaders or their configuration may have changed.
	Reconciled()
	// Save stores the forwarded offsets. It is called before retention deletes records, and by Close.
	Save()
}

// IsForwarded reports whether the uplink forwards the partition's topic.
func (p *Partition) IsForwarded() bool { return p.topic.isForwarded }

// retainUnforwarded keeps retention and compaction away from records that the uplink has not delivered.
func (p *Partition) retainUnforwarded() {
	if p.IsForwarded() {
		next, _ := p.topic.set.Uplink.Forwarded(p)
		p.log.RetainFrom(next)
	}
}
