// Package harness runs real programs for Minnow's integration tests: the minnow binary, Apache Kafka, Kafka's tools,
// and clients in other languages. It needs Linux or macOS.
//
// Whatever it starts is killed when its test ends, and on Linux also when the test binary dies. Whatever it downloads
// is pinned in the pins directory and kept in the checkout's .cache directory, or in $MINNOW_TEST_CACHE; any number of
// test binaries may share that directory. A missing toolchain fails the test and says what to install.
//
// Functions that take a T fail that test, so call them on its goroutine.
package harness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"
)

// WaitTimeout bounds every wait. It is far above what a step needs, so that only a hang reaches it, not a busy machine.
const WaitTimeout = 3 * time.Minute

const pollInterval = 20 * time.Millisecond

// T is the part of testing.TB that the harness uses, so that a Scope can stand in for a test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Context returns a context that ends after WaitTimeout, or with the test.
func Context(t T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), WaitTimeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually calls check until it returns nil, and fails the test with the last error if that takes over WaitTimeout.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(WaitTimeout)
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", WaitTimeout, err)
		}
		<-ticker.C
	}
}

// Must fails the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Scope gives a program that is not a test a T. What work starts lives until it returns, and a failure ends the program.
func Scope(work func(T)) {
	s := &scope{}
	defer s.finish()
	work(s)
}

// scope is the T of a Scope.
type scope struct {
	failed   bool
	cleanups []func()
}

func (s *scope) Helper()                         {}
func (s *scope) Failed() bool                    { return s.failed }
func (s *scope) Cleanup(cleanup func())          { s.cleanups = append(s.cleanups, cleanup) }
func (s *scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *scope) Fatalf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
	s.finish()
	os.Exit(1)
}

func (s *scope) TempDir() string {
	directory, err := os.MkdirTemp("", "minnow-suite-")
	Must(s, err)
	s.Cleanup(func() { Must(s, os.RemoveAll(directory)) })
	return directory
}

func (s *scope) finish() {
	cleanups := s.cleanups
	s.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
}
