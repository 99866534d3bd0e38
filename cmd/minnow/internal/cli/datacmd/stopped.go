// Package datacmd has the commands that work on a node's data: backup, restore, check and
// metadata. Except for a backup over HTTP, they need the node to be stopped.
//
// Packages backup, audit and rebuild do the work. A command here only reads flags, asks for
// confirmation before discarding anything, and prints the result.
package datacmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/serveflags"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/backup"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata/quorum"
)

// stoppedNode has the flags with which a command finds a node's files. They mean the same
// as for serve, so a node's own settings can be passed unchanged.
type stoppedNode struct {
	process cli.Process
	flags   *pflag.FlagSet

	settings *config.Settings
	keys     quorum.Keys
}

func newStoppedNode(command *cobra.Command, p cli.Process) *stoppedNode {
	flags := pflag.NewFlagSet("node", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.String("data-dir", "", "the node's data is in `DIR` (default ./minnow-data)")
	flags.String("config", "", "take the data directory and the key file from `FILE`, the node's settings")
	flags.Bool("kafka-env", false, "also read the KAFKA_* variables of Kafka's container images")
	flags.StringArray("set", nil, "set one setting, such as minnow.encryption.key.file, as `KEY=VALUE`; repeatable")
	command.Flags().AddFlagSet(flags)
	return &stoppedNode{process: p, flags: flags}
}

// resolve reads the settings and the key file.
func (n *stoppedNode) resolve() (err error) {
	serve := serveflags.New()
	n.flags.VisitAll(func(flag *pflag.Flag) {
		for _, value := range serveflags.ValuesOf(flag) {
			if flag.Changed {
				err = errors.Join(err, serve.Set(flag.Name, value))
			}
		}
	})
	if err == nil {
		n.settings, err = serveflags.Settings(serve, n.process.Environment, slog.New(slog.DiscardHandler))
	}
	if err != nil {
		return cli.WithExitCode(cli.ExitUsage, err)
	}
	if path := config.EncryptionKeyFile.Get(n.settings); path != "" {
		n.keys, err = quorum.ReadKeys(path)
	}
	return err
}

// withDataDir locks the data directory and runs work on it.
func (n *stoppedNode) withDataDir(work func(*datadir.Stopped) error) error {
	if err := n.resolve(); err != nil {
		return err
	}
	dir, err := datadir.OpenStopped(vfs.OS(), n.settings.DataDir())
	if errors.Is(err, fs.ErrNotExist) {
		if brokers, _ := fs.Glob(os.DirFS(n.settings.DataDir()), "broker-*-of-*"); len(brokers) > 0 {
			return cli.Usagef("%s holds the nodes of a cluster: pass one of them, as in --data-dir %s",
				n.settings.DataDir(), wording.ShellQuote(filepath.Join(n.settings.DataDir(), brokers[0])))
		}
		return cli.WithExitCode(cli.ExitNotFound, err)
	}
	if err != nil {
		return err
	}
	if err := work(dir); err != nil {
		_ = dir.Close() // The first error is the one to report.
		return err
	}
	return dir.Close()
}

func partitionProgress(progress *cli.Progress) func(done, total int) {
	return func(done, total int) { progress.Update("read %d of %s", done, wording.Count(total, "partition")) }
}

// openInput opens a file that the command line names.
func openInput(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, cli.Usagef("%s is a directory, where a file is wanted: a data directory goes in --data-dir", path)
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, cli.WithExitCode(cli.ExitNotFound, fmt.Errorf("there is no file %s", path))
	}
	return file, err
}

// verifyArchive reads an archive to its end.
func verifyArchive(ctx context.Context, p cli.Process, path string) (*backup.Archive, error) {
	file, err := openInput(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	progress := cli.NewProgress(p)
	defer progress.Done()
	archive, err := backup.Verify(ctx, &countingReader{Reader: file, progress: progress})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return archive, nil
}

// countingReader shows how much of an archive has been read.
type countingReader struct {
	io.Reader
	progress *cli.Progress
	count    int64
}

func (r *countingReader) Read(data []byte) (int, error) {
	n, err := r.Reader.Read(data)
	r.count += int64(n)
	r.progress.Update("read %s", cli.Bytes(r.count))
	return n, err
}

// describeArchive returns what an archive holds, to follow a word such as "saved".
func describeArchive(archive *backup.Archive) string {
	contents := wording.Count(archive.Topics, "topic") + " and no records"
	if archive.Kind == backup.Full {
		contents = fmt.Sprintf("%s and %s of records", wording.Count(archive.Topics, "topic"), cli.Bytes(archive.SegmentBytes))
	}
	return fmt.Sprintf("a %s backup of cluster %s, taken %s, with %s",
		archive.Kind, cli.Safe(archive.ClusterID), archive.Created.Format("2006-01-02 15:04:05 MST"), contents)
}
