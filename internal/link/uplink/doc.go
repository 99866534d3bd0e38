// Package uplink forwards a broker's committed records to another Kafka or Minnow,
// over a link that may be slow, metered, cut or silent. docs/uplink.md is its manual.
//
// It reads the logs directly and builds its own batches. kgo only carries single
// requests, so nothing is buffered, retried or sent in the background.
//
// A lane is a partition that this broker leads, in one leader epoch. A session is
// one producer epoch upstream, and ends at the first request whose outcome is
// unknown. A transaction is one or more waves and then the lanes' positions; a wave
// has at most one parcel, which is a batch, for each lane.
//
// # Why records arrive exactly once
//
//   - A position is written in the transaction of the records that it covers.
//   - Each broker has one transactional id, and a session begins by raising its
//     epoch. That settles the last transaction for good, and shuts out any request
//     of it that is still on its way. Only then is a commit in doubt looked up.
//   - A new leader raises the epochs of all other brokers, and then reads the position.
//   - In a cluster a session, once it has its epoch, commits a metadata record and
//     looks again at what it leads. So an old leader either got its epoch before
//     the new one raised it, or knows that it has been replaced.
//   - Only synced records are sent, and a position carries its leader epoch and a
//     checksum, so offsets that come to mean other records are noticed.
//
// # Why they stay, and do not come back
//
// timestamps.go keeps the upstream's retention from deleting a record as it arrives,
// and route.go finds uplinks that form a loop. create.go and limits.go adapt to what
// a managed service refuses.
//
// # Concurrency
//
// One goroutine does all the work. It changes what a report shows under a mutex,
// and reads it without.
package uplink
