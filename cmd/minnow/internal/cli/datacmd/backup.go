package datacmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/backup"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
)

// Backup returns the command "backup".
func Backup(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "save a broker, or a cluster's metadata, in one archive",
		Long: `Saves a running broker in one checksummed archive, by way of its HTTP endpoint. A
lone broker's has its records, offsets and transactions as of one instant. A
cluster's has the metadata. FILE appears only once it is whole; - is standard output.

With --data-dir, --config, --set or --kafka-env, it reads a stopped node's files instead.`,
		Args: cli.Arguments("FILE"),
	}
	metadataOnly := command.Flags().Bool("metadata-only", false, "leave out a lone broker's records")
	overwrite := command.Flags().Bool("overwrite", false, "replace FILE if it exists")
	running, stopped, output := newDownload(command, p), newStoppedNode(command, p), cli.NewOutput(command, p)
	command.RunE = func(command *cobra.Command, args []string) error {
		path, flags := args[0], command.Flags()
		if err := checkDestination(p, path, *overwrite); err != nil {
			return err
		}
		open := running.open
		if slices.ContainsFunc([]string{"data-dir", "config", "set", "kafka-env"}, flags.Changed) {
			open = stopped.openArchive
			if flags.Changed("url") {
				return cli.Usagef("--url is for a running broker, and --data-dir, --config, --set and --kafka-env for a stopped one: " +
					"pass one or the other")
			}
		}
		source, err := open(command.Context(), *metadataOnly)
		if err != nil {
			return err
		}
		defer source.Close()
		archive, err := saveArchive(command.Context(), p, source, path)
		if err != nil || path == "-" {
			return err
		}
		return output.Print(archive, func(w io.Writer) { fmt.Fprintf(w, "Saved %s.\n", describeArchive(archive)) })
	}
	return command
}

func checkDestination(p cli.Process, path string, overwrite bool) error {
	if path == "-" {
		if cli.IsTerminal(p.Stdout) {
			return cli.Usagef("an archive is not for a terminal: name a file, or redirect the output")
		}
		return nil
	}
	switch existing, err := os.Lstat(path); {
	case err != nil:
		return nil // The file is probably new. Any other problem shows when it is written.
	case !existing.Mode().IsRegular():
		return cli.Usagef("%s is not a plain file: name one, or - for standard output", path)
	case !overwrite:
		return cli.Usagef("%s exists: name another file, or pass --overwrite", path)
	}
	return nil
}

func saveArchive(ctx context.Context, p cli.Process, source io.Reader, path string) (*backup.Archive, error) {
	progress := cli.NewProgress(p)
	defer progress.Done()
	source = &countingReader{Reader: source, progress: progress}
	if path == "-" {
		return backup.Verify(ctx, io.TeeReader(source, p.Stdout))
	}
	return backup.Save(ctx, source, path)
}

// openArchive returns a reader that streams an archive of the stopped node. Closing the
// reader waits until the node's files are closed.
func (n *stoppedNode) openArchive(ctx context.Context, metadataOnly bool) (io.ReadCloser, error) {
	// A wrong directory gets the message and the exit code that other commands give it.
	if err := n.withDataDir(func(*datadir.Stopped) error { return nil }); err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		writer.CloseWithError(backup.WriteStopped(ctx, writer, n.settings, n.keys, metadataOnly))
	}()
	return readCloser{reader, func() {
		reader.Close()
		<-done
	}}, nil
}

type readCloser struct {
	io.Reader
	close func()
}

func (r readCloser) Close() error {
	r.close()
	return nil
}

// Restore returns the command "restore".
func Restore(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "make a new data directory from an archive",
		Long: `Makes a new data directory from an archive of minnow backup. Nothing is written
unless the archive is whole and the directory is missing or empty. Transactions that
were open at the backup are aborted.

An archive of metadata gives the first node of a cluster whose topics are empty. To
put that metadata over records that have survived, use minnow metadata recover.`,
		Args: cli.Arguments("FILE"),
	}
	node, output := newStoppedNode(command, p), cli.NewOutput(command, p)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := node.resolve(); err != nil {
			return err
		}
		restored, err := restore(command.Context(), node, args[0])
		if err != nil {
			return err
		}
		return output.Print(restored, func(w io.Writer) {
			fmt.Fprintf(w, "Restored %s.\n", describeArchive(restored.Archive))
			if count := restored.TransactionsAborted; count > 0 {
				fmt.Fprintf(w, "Aborted %s.\n", wording.Count(count, "open transaction"))
			}
			fmt.Fprintf(w, "Start node %d with --data-dir %s.\n", restored.NodeID, cli.Safe(wording.ShellQuote(node.settings.DataDir())))
		})
	}
	return command
}

func restore(ctx context.Context, node *stoppedNode, path string) (*backup.Restored, error) {
	if path == "-" {
		return nil, cli.Usagef("the archive must be a file, since it is checked before anything is written")
	}
	file, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	progress := cli.NewProgress(node.process)
	defer progress.Done()
	return backup.Restore(ctx, struct {
		io.Reader
		io.Seeker
	}{&countingReader{Reader: file, progress: progress}, file}, node.settings, node.keys)
}
