package harness

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// tailBytes is how much of a process's output a failed test shows.
const tailBytes = 6000

// Process is a running or finished child process.
type Process struct {
	t              T
	command        *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
	stopped        bool // by Stop
	// replaced keeps the output of a broker's many earlier incarnations out of a failed test's log.
	replaced bool
}

// Result is what a finished process left behind.
type Result struct {
	Stdout, Stderr string
	ExitCode       int // -1 if a signal ended it
}

// Start starts command and records its output, except for a stream that command already directs elsewhere.
// If the test fails, the end of that output is logged.
func Start(t T, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, exited: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = &p.stdout
	}
	if command.Stderr == nil {
		command.Stderr = &p.stderr
	}
	command.SysProcAttr = childAttributes()
	command.WaitDelay = WaitTimeout
	if err := command.Start(); err != nil {
		t.Fatalf("starting %v: %v", p, err)
	}
	go func() {
		_ = command.Wait() // ProcessState has the outcome.
		close(p.exited)
	}()
	t.Cleanup(func() {
		finishedWell := p.Exited() && command.ProcessState.Success()
		p.Kill()
		if t.Failed() && !finishedWell && !p.replaced {
			t.Logf("%v\nstdout: %s\nstderr: %s", p, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

// Run runs command to its end, whatever its exit code.
func Run(t T, command *exec.Cmd) Result {
	t.Helper()
	return Start(t, command).Wait()
}

// Output runs command, which must succeed, and returns its standard output.
func Output(t T, command *exec.Cmd) string {
	t.Helper()
	return Start(t, command).Succeed()
}

// String names the process by its command line, less the JVM's options.
func (p *Process) String() string {
	arguments := p.command.Args[1:]
	if classPath := slices.Index(arguments, "-cp"); classPath >= 0 {
		arguments = arguments[classPath+2:]
	}
	return filepath.Base(p.command.Path) + " " + strings.Join(arguments, " ")
}

// PID returns the operating system's id of the process.
func (p *Process) PID() int { return p.command.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end by itself.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitUpTo(WaitTimeout)
}

// WaitUpTo is Wait for a process whose work takes minutes.
func (p *Process) WaitUpTo(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.t.Fatalf("%v is still running after %v", p, limit)
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), ExitCode: p.command.ProcessState.ExitCode()}
}

// Succeed waits for the process to end with exit code 0, and returns its standard output.
func (p *Process) Succeed() string {
	p.t.Helper()
	result := p.Wait()
	if result.ExitCode != 0 {
		p.t.Fatalf("%v: %v", p, p.command.ProcessState)
	}
	return result.Stdout
}

// Await is Eventually for a condition that this process is to bring about: it fails at once if the process ends first.
func (p *Process) Await(check func() error) {
	p.t.Helper()
	Eventually(p.t, func() error {
		exited := p.Exited()
		err := check()
		if err != nil && exited {
			p.t.Fatalf("%v ended (%v): %v", p, p.command.ProcessState, err)
		}
		return err
	})
}

// AwaitLine waits for a whole line of standard output that starts with prefix, and returns the rest of it.
func (p *Process) AwaitLine(prefix string) (rest string) {
	p.t.Helper()
	p.Await(func() error {
		for line := range strings.Lines(p.Stdout()) {
			if strings.HasPrefix(line, prefix) && strings.HasSuffix(line, "\n") {
				rest = line[len(prefix) : len(line)-1]
				return nil
			}
		}
		return fmt.Errorf("%v has printed no line that starts with %q", p, prefix)
	})
	return rest
}

// Kill is kill -9 for the process and its descendants. It returns when the process is gone.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may have ended just now.
	}
	<-p.exited
}

// Stop sends SIGTERM and waits for the process to end.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.stopped = true
	_ = p.command.Process.Signal(syscall.SIGTERM) // It may have ended already.
	return p.Wait()
}

// Pause freezes the process with SIGSTOP, until resume is called.
func (p *Process) Pause() (resume func()) {
	p.t.Helper()
	Must(p.t, p.command.Process.Signal(syscall.SIGSTOP))
	return func() { Must(p.t, p.command.Process.Signal(syscall.SIGCONT)) }
}

// Lines returns a Stdout for a command that prints much: it hands each whole line to handle, on one goroutine.
func Lines(handle func(line string)) io.Writer { return &lineWriter{handle: handle} }

type lineWriter struct {
	handle  func(line string)
	pending []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	w.pending = append(w.pending, data...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		w.handle(string(line))
		w.pending = rest
	}
}

// transcript is output that a test may read while the process writes more.
type transcript struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.buffer.Write(data)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.buffer.String()
}

func tail(text string) string {
	if len(text) > tailBytes {
		return "..." + text[len(text)-tailBytes:]
	}
	return text
}
