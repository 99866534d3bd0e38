// Package uplink forwards a broker's committed records to another Kafka or Minnow cluster,
// called the upstream. docs/uplink.md is its manual, and package link handles the network.
//
// It reads the logs directly and builds its own batches. kgo only carries single requests,
// so nothing is buffered, retried or sent in the background.
//
// # Terms
//
//   - A source is a local partition that this broker leads, in one leader epoch (source.go).
//   - A position says how far a source has been forwarded. Positions are stored upstream,
//     in a compacted topic (position.go).
//   - A session is one producer epoch upstream. It ends at the first request whose outcome
//     is unknown (session.go).
//   - A round is a set of Produce requests that are sent together, with at most one batch
//     from each source (round.go).
//   - A transaction is one or more rounds, followed by the new positions (transaction.go).
//
// # Why records arrive exactly once
//
//   - A position is written in the same transaction as the records that it covers (KIP-98).
//   - Each broker has one transactional id, and a session begins by bumping its producer
//     epoch. That completes or aborts the previous transaction, and fences any of its
//     requests that are still in flight. Only then is the outcome of an unacknowledged
//     commit looked up.
//   - A new leader bumps the epochs of all the other brokers before it reads a position.
//   - In a cluster, a session that has its epoch commits a metadata record and then
//     rechecks which partitions it leads. So an old leader either got its epoch before the
//     new leader bumped it, and is fenced, or has learned that it was replaced.
//   - Only synced records are sent, and a position includes a leader epoch and a checksum.
//     So the uplink detects when an offset has come to hold a different record.
//
// # Other hazards
//
// timestamps.go keeps the upstream's retention from deleting a record as soon as it
// arrives. route.go detects uplinks that form a loop. create.go and limits.go adapt to what
// a managed service refuses.
//
// # Concurrency
//
// One goroutine does all the work. It holds uplink.mu when it changes a field that reports
// read, and needs no lock to read such a field itself.
package uplink
