// Package lograte keeps a client from flooding the broker's log.
package lograte

import (
	"log/slog"
	"sync"
	"time"
)

const (
	linesPerWindow = 10
	window         = 10 * time.Second
)

// Logger writes at most ten lines in ten seconds, and says in the next line how
// many it left out. It is safe for concurrent use.
type Logger struct {
	logger *slog.Logger

	mu          sync.Mutex
	windowStart time.Time
	written     int
	suppressed  int
}

// New returns a Logger that writes to logger.
func New(logger *slog.Logger) *Logger { return &Logger{logger: logger} }

// Warn logs a warning, unless there have been too many.
func (l *Logger) Warn(message string, args ...any) {
	suppressed, ok := l.allow()
	if !ok {
		return
	}
	if suppressed > 0 {
		args = append(args, "suppressed", suppressed)
	}
	l.logger.Warn(message, args...)
}

func (l *Logger) allow() (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.windowStart) >= window {
		l.windowStart, l.written = now, 0
	}
	if l.written == linesPerWindow {
		l.suppressed++
		return 0, false
	}
	l.written++
	suppressed, l.suppressed = l.suppressed, 0
	return suppressed, true
}
