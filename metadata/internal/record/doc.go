// Package record holds the stored form of the cluster's metadata. The types are
// generated from record.proto, which needs protoc and protoc-gen-go on the path.
package record

//go:generate protoc --go_out=. --go_opt=paths=source_relative record.proto
