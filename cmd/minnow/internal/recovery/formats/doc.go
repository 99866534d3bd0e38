// Package formats tests that this version opens a data directory of every released format.
// It has no code other than that test.
//
// A directory in testdata is never changed. write_test.go shows what was written to it, and
// CONTRIBUTING.md says how to add one for a new format.
package formats
