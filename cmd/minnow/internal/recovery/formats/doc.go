// Package formats holds a data directory of each format that has been released, and
// the test that this version opens them all. It has no code but that test.
//
// A directory in testdata is never changed. write_test.go says what went into it, and
// CONTRIBUTING.md how that of a new format is added.
package formats
