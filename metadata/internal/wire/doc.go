// Package wire holds what the nodes of a quorum say to each other, apart from
// Raft's own messages, and the stored form of its membership. The types are
// generated from wire.proto, which needs protoc and protoc-gen-go on the path.
package wire

//go:generate protoc --go_out=. --go_opt=paths=source_relative wire.proto
