// Package txn is the transaction coordinator (KIP-98), and hands out producer ids. It
// corresponds to Kafka's TransactionCoordinator and TransactionStateManager. It is internal to
// Minnow and may change in any release.
//
// Each partition of __transaction_state has one state machine, which owns the transactional
// ids that hash to it. An id moves through these states. Each transition is a record, which is
// committed before the client gets a response:
//
//	Empty ──► Ongoing ──► PrepareCommit ──► CompleteCommit ──► Ongoing or Empty
//	                 └──► PrepareAbort  ──► CompleteAbort  ──► Ongoing or Empty
//
// Invariants:
//
//   - A committed Prepare record decides the transaction's outcome. No marker is written
//     before it. Any coordinator that loads it keeps writing markers until every partition has one.
//   - The next transaction begins only after the Complete record, which follows the last
//     attempt to write the markers. From then on a partition rejects earlier attempts, so a
//     delayed marker cannot end a later transaction.
//   - The epoch of a producer id never decreases. The highest epoch is reserved for fencing,
//     and a producer that would need it gets a new producer id.
//
// Both versions of Kafka's transaction protocol are supported, and the version of a request
// selects one. Version 2 (KIP-890) increases the epoch at the end of every transaction.
// fencing.go explains how zombie producers are fenced.
//
// Service is safe for concurrent use.
package txn
