// Package cli has the parts that all commands of the minnow binary share: the process's streams,
// exit codes, help, the connection flags, tables, JSON output, progress lines and confirmation
// prompts.
//
// A command is a constructor that takes a Process and returns a *cobra.Command. It writes its
// result to Stdout and everything else to Stderr, and returns its error for Run to print. Text that
// came from a user or a broker must pass through Safe before it reaches a terminal.
//
// A command tree runs once. Only a Progress is safe for concurrent use.
package cli

import (
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
)

// Process is the arguments, environment and streams of a command. Tests substitute their own.
type Process struct {
	// Arguments are without the program's name.
	Arguments   []string
	Environment []string
	// Stdin may be nil for a command that does not read.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Getenv returns the value of an environment variable, or "".
func (p Process) Getenv(name string) string {
	for _, entry := range slices.Backward(p.Environment) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// IsTerminal reports whether a stream is a terminal. A test's stream can claim to be one through a
// method IsTerminal.
func IsTerminal(stream any) bool {
	switch stream := stream.(type) {
	case *os.File:
		return term.IsTerminal(int(stream.Fd()))
	case interface{ IsTerminal() bool }:
		return stream.IsTerminal()
	}
	return false
}

// IsFile reports whether a stream is a regular file.
func IsFile(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
