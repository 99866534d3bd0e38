// Package txn hands out producer ids and coordinates transactions. It is
// internal to Minnow and may change in any release.
//
// Each partition of __transaction_state has one state machine, which holds the
// transactional ids that hash to it. An id moves through these states, and each
// move is a record that is committed before anyone hears of it:
//
//	Empty ──► Ongoing ──► PrepareCommit ──► CompleteCommit ──► Ongoing or Empty
//	                 └──► PrepareAbort  ──► CompleteAbort  ──► Ongoing or Empty
//
// Invariants:
//
//   - A committed Prepare record is the decision. No marker is written before
//     it, and whichever coordinator loads it goes on writing markers until every
//     partition has one.
//   - The next transaction begins only after the Complete record, which follows
//     the last attempt to write the markers. A partition refuses the earlier
//     attempts from then on, so a late marker cannot end a later transaction.
//   - For one producer id the epoch never falls. The highest epoch is kept back
//     for fencing, and a producer that would need it gets a new id.
//
// Both of Kafka's transaction protocols are served, and a request's version says
// which it speaks. Version 2 raises the epoch at the end of every transaction.
//
// Service is safe for concurrent use.
package txn
