package datacmd

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

// Metadata returns the command "metadata".
func Metadata(p cli.Process) *cobra.Command {
	return cli.Group("metadata", "print or recover a stopped node's metadata", dumpCommand(p), surveyCommand(p), recoverCommand(p))
}

// metadataDump is the result of dump. An archive has only an image.
type metadataDump struct {
	Members []dumpedMember `json:"members"`
	// SnapshotIndex is where the log begins: the entries up to it are in a snapshot.
	SnapshotIndex uint64                 `json:"snapshotIndex"`
	Log           []dumpedEntry          `json:"log"`
	Image         []metadata.Description `json:"image"`
}

type dumpedMember struct {
	NodeID      int32  `json:"nodeId"`
	RaftID      string `json:"raftId"`
	DirectoryID string `json:"directoryId"`
	Address     string `json:"address"`
	Voter       bool   `json:"voter"`
}

type dumpedEntry struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// Committed is false if this node had not yet saved a commit index that covers the entry.
	Committed bool                   `json:"committed"`
	Records   []metadata.Description `json:"records"`
}

func dumpCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "dump [ARCHIVE]",
		Short: "print the metadata log and the resulting image",
		Long: `Prints a stopped node's quorum members, the entries of its metadata log since the
last snapshot, and the resulting image. Secrets are hidden.

Given an ARCHIVE of minnow backup, it prints that image, which is the way to see a
running cluster's.`,
		Args: cli.Arguments("[ARCHIVE]"),
	}
	node, output := newStoppedNode(command, p), cli.NewOutput(command, p)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		dump := &metadataDump{Members: []dumpedMember{}, Log: []dumpedEntry{}}
		if len(args) > 0 {
			err = dump.readArchive(command.Context(), node, args[0])
		} else {
			err = node.withDataDir(func(dir *datadir.Stopped) error { return dump.readStore(dir, node.keys) })
		}
		if err != nil {
			return err
		}
		return output.Print(dump, dump.print)
	}
	return command
}

func (d *metadataDump) readArchive(ctx context.Context, node *stoppedNode, path string) error {
	if err := node.resolve(); err != nil {
		return err
	}
	archive, err := verifyArchive(ctx, node.process, path)
	if err != nil {
		return err
	}
	image, err := archive.Image(node.keys)
	if err == nil {
		d.Image = image.Describe()
	}
	return err
}

func (d *metadataDump) readStore(dir *datadir.Stopped, keys quorum.Keys) error {
	stored, image, err := rebuild.ReadStore(dir.MetadataPath(), keys)
	if errors.Is(err, vfs.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s", err, datadir.MetadataAdvice)
	} else if err != nil {
		return err
	}
	d.SnapshotIndex, d.Image = stored.SnapshotIndex, image.Describe()
	for _, m := range stored.Members {
		d.Members = append(d.Members, dumpedMember{m.NodeID, fmt.Sprintf("%x", m.RaftID), hex.EncodeToString(m.DirectoryID[:]), m.Address, m.Voter})
	}
	for _, entry := range stored.Entries {
		records, err := metadata.DescribeProposal(entry.Proposal)
		if err != nil {
			return err
		}
		if entry.Change != "" {
			records = append(records, metadata.Description{Kind: "MemberChanged", Fields: map[string]any{
				"nodeId": entry.Member.NodeID, "address": entry.Member.Address, "change": entry.Change,
			}})
		}
		d.Log = append(d.Log, dumpedEntry{entry.Index, entry.Term, entry.Index <= stored.Committed, records})
	}
	return nil
}

func (d *metadataDump) print(w io.Writer) {
	printRecords := func(indent string, records []metadata.Description) {
		for _, record := range records {
			fmt.Fprint(w, indent, record.Kind, " ")
			_ = cli.WriteJSON(w, record.Fields) // The writer keeps its error.
		}
	}
	if len(d.Members) > 0 {
		table := cli.NewTable(w, "NODE", "VOTER", "ADDRESS", "RAFT ID", "DIRECTORY ID")
		for _, m := range d.Members {
			table.Row(m.NodeID, m.Voter, m.Address, m.RaftID, m.DirectoryID)
		}
		table.Flush()
		fmt.Fprintf(w, "\nLog, after the snapshot at index %d:\n", d.SnapshotIndex)
		for _, entry := range d.Log {
			fmt.Fprintf(w, "  index %d, term %d%s\n", entry.Index, entry.Term, map[bool]string{false: ", not known to be committed"}[entry.Committed])
			printRecords("    ", entry.Records)
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w, "Image:")
	printRecords("  ", d.Image)
}
