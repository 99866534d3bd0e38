// Package groups tests the group protocols of Kafka 4 with real clients: groups that move between the classic and the
// consumer protocol, and share groups.
package groups
