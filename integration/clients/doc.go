// Package clients tests Minnow with real Kafka clients, on their default settings wherever a test allows it.
//
// Each client has a small driver. Those for Go clients and kcat are in this package; the others are programs in
// testdata that share one command line, with one JSON value a line on standard input and output:
//
//	produce  BROKER TOPIC CODEC                      sends the records of its input
//	consume  BROKER TOPIC,... GROUP COUNT ISOLATION  joins the group, prints COUNT records, commits and leaves
//	transact BROKER TRANSACTIONAL_ID GROUP           runs the transactions of its input, and prints how each ended
//
// The drivers for Java and confluent-kafka take a group.protocol after ISOLATION.
//
// A record is {"topic", "partition", "offset", "key", "value", "headers": [[name, value], ...]}, where key and value
// are text or null. A transaction is {"records", "offset": {"topic", "partition", "offset"}, "end"}, where end is
// "commit", "abort" or "fence". The last starts a second producer with the same id, tries to commit with the first,
// and goes on with the second. The outcomes are "committed", "aborted" and "fenced".
package clients
