package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/minnow/minnow/internal/platform/textfile"
)

// maxAnswerBytes bounds an answer or a password.
const maxAnswerBytes = 4096

// Confirmation asks the user before a command does something destructive.
type Confirmation struct {
	// Given is whether --yes was given.
	Given   bool
	process Process
}

// NewConfirmation gives a command the flag --yes.
func NewConfirmation(command *cobra.Command, p Process) *Confirmation {
	confirmation := &Confirmation{process: p}
	command.Flags().BoolVarP(&confirmation.Given, "yes", "y", false, "go ahead without asking")
	return confirmation
}

// Ask returns nil if the user agrees to an action, such as "delete topic orders". Without a
// terminal, it fails unless --yes was given.
func (c *Confirmation) Ask(ctx context.Context, format string, args ...any) error {
	if c.Given {
		return nil
	}
	action := fmt.Sprintf(format, args...)
	if !IsTerminal(c.process.Stdin) {
		return Usagef("this would %s: pass --yes to go ahead", action)
	}
	fmt.Fprintf(c.process.Stderr, "This will %s. Go ahead? [y/N] ", Safe(action))
	answer, err := readUnlessDone(ctx, func() (string, error) { return readLine(c.process.Stdin) })
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("nothing was changed")
	}
	return nil
}

// ReadPassword asks for a password at the terminal without showing it, or else
// takes the first line of standard input.
func ReadPassword(ctx context.Context, p Process, prompt string) (string, error) {
	if p.Stdin == nil {
		return "", nil
	}
	file, isFile := p.Stdin.(*os.File)
	if IsTerminal(p.Stdin) {
		fmt.Fprint(p.Stderr, Safe(prompt))
	}
	if !isFile || !IsTerminal(file) {
		return readUnlessDone(ctx, func() (string, error) { return readLine(textfile.Decode(p.Stdin)) })
	}
	descriptor := int(file.Fd())
	state, err := term.GetState(descriptor)
	if err != nil {
		return "", err
	}
	defer func() {
		_ = term.Restore(descriptor, state) // An interrupted read would leave the echo off.
		fmt.Fprintln(p.Stderr)
	}()
	return readUnlessDone(ctx, func() (string, error) {
		password, err := term.ReadPassword(descriptor)
		return string(password), err
	})
}

func readLine(r io.Reader) (string, error) {
	line, err := bufio.NewReaderSize(r, maxAnswerBytes).ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", fmt.Errorf("the line on standard input is longer than %d bytes", maxAnswerBytes)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	return strings.TrimRight(string(line), "\r\n"), nil
}

// readUnlessDone runs read, but returns early when ctx ends. A read of standard input cannot be
// cancelled, so its goroutine then lasts until the process exits.
func readUnlessDone(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	finished := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		finished <- err
	}()
	select {
	case err := <-finished:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
