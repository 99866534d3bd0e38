// Package wire holds the messages between the nodes of a quorum, other than Raft's own, and the
// stored form of the membership. The types are generated from wire.proto, which needs protoc
// and protoc-gen-go on the path.
package wire

//go:generate protoc --go_out=. --go_opt=paths=source_relative wire.proto
