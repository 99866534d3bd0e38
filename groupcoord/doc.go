// Package groupcoord is the group coordinator. It manages groups and their committed offsets,
// and expires both. It is internal to Minnow and may change in any release.
//
// Each partition of __consumer_offsets that the broker leads has one state machine, like
// Kafka's GroupCoordinatorShard. It owns the groups whose ids hash to that partition. The
// machine stores the offsets itself, and leaves membership to one subpackage for each group
// type: classic, consumer (KIP-848) and share (KIP-932). Service is the entry point. It does
// the validation that needs no group state, routes the request to its machine, and builds the
// response for the request's version.
//
// Invariants:
//
//   - Offsets change only when a record is applied, so they always equal a replay of the log.
//   - Of two commits for one partition, the later record wins, whenever their transactions end.
//     Compaction keeps the same one.
//   - Every offset belongs to a group that exists.
//   - An offset of a deleted topic is never returned, even before its tombstone is written.
//
// Service is safe for concurrent use. Package coord runs each machine, one step at a time.
package groupcoord
