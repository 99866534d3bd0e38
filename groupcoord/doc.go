// Package groupcoord is the group coordinator: groups, their committed offsets,
// and the expiry of both. It is internal to Minnow and may change in any release.
//
// Each partition of __consumer_offsets that the broker leads has one machine,
// which owns the groups whose ids hash to it. The machine stores offsets itself
// and leaves membership to the group's protocol, each a subpackage: classic,
// consumer and share. Service is the face of all machines: it checks what needs
// no state, routes a request, and shapes the answer for the request's version.
//
// Invariants:
//   - Offsets change only when a record is applied, so they always equal a replay.
//   - Of two commits for one partition the later record wins, whenever their
//     transactions end. Compaction keeps the same one.
//   - Every offset belongs to a group that exists.
//   - An offset of a deleted topic is never served, even before its tombstone is
//     written.
//
// Service is safe for concurrent use. A machine is stepped by internal/coord.
package groupcoord
