package nodetest

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"time"
)

// Timeout bounds every wait for something that should happen.
const Timeout = time.Minute

// Eventually waits until a condition holds that the broker brings about in the background.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll, deadline := time.Tick(2*time.Millisecond), time.After(Timeout)
	for !holds() {
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// AwaitLog waits until the broker has logged some text.
func (b *Broker) AwaitLog(text string) {
	b.T.Helper()
	Eventually(b.T, "the log says "+text, func() bool { return strings.Contains(b.Log.String(), text) })
}

// LogBuffer collects a log. It is safe for concurrent use.
type LogBuffer struct {
	mu     sync.Mutex
	Buffer bytes.Buffer
}

func (l *LogBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(line)
}

func (l *LogBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.String()
}
