package cli

import (
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// Work that ends within progressDelay shows no progress.
	progressDelay = 500 * time.Millisecond
	// On a terminal, one line is redrawn every redrawInterval. Otherwise a new line is written
	// every logInterval.
	redrawInterval = 100 * time.Millisecond
	logInterval    = 5 * time.Second
	// maxProgressRunes keeps the line from wrapping, after which it could not be erased.
	maxProgressRunes = 79

	eraseLine = "\r\x1b[K"
)

// Progress shows the progress of long work on standard error. It has no goroutine, and Update may
// be called as often as is convenient.
type Progress struct {
	stderr   io.Writer
	terminal bool

	mutex sync.Mutex
	due   time.Time
	drawn bool
}

// NewProgress returns a Progress for work that begins now.
func NewProgress(p Process) *Progress {
	progress := &Progress{stderr: p.Stderr, terminal: IsTerminal(p.Stderr) && p.Getenv("TERM") != "dumb"}
	progress.due = time.Now().Add(logInterval)
	if progress.terminal {
		progress.due = time.Now().Add(progressDelay)
	}
	return progress
}

// Update shows a line, unless one was shown a moment ago.
func (p *Progress) Update(format string, args ...any) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	now := time.Now()
	if now.Before(p.due) {
		return
	}
	line := Safe(fmt.Sprintf(format, args...))
	if p.terminal {
		fmt.Fprintf(p.stderr, "%s%.*s", eraseLine, maxProgressRunes, line)
		p.due, p.drawn = now.Add(redrawInterval), true
	} else {
		fmt.Fprintln(p.stderr, line)
		p.due = now.Add(logInterval)
	}
}

// Done erases the line from a terminal. Call it before printing anything else.
func (p *Progress) Done() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.drawn {
		fmt.Fprint(p.stderr, eraseLine)
		p.drawn = false
	}
}
