package minnowtest

import (
	"strings"
	"sync"
)

// tailLines is how much of the brokers' log a failed test shows.
const tailLines = 50

// logTail keeps the last lines of a log. Each write is one line.
type logTail struct {
	mu    sync.Mutex
	lines []string
}

func (t *logTail) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, string(line))
	if len(t.lines) > tailLines {
		t.lines = t.lines[1:]
	}
	return len(line), nil
}

func (t *logTail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.lines, "")
}
