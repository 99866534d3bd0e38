// Package audit checks the data directory of a stopped node, and repairs it. It implements
// "minnow check".
//
// Check reads every file and changes none. Its Report says what Repair would do, including
// each offset that would be lost, and Repair does exactly that. Every step of a repair is
// atomic, so an interrupted repair can be run again. Records are discarded only if no other
// broker is known to have them in sync.
//
// Nothing here is safe for concurrent use. The directory's lock keeps brokers out.
package audit

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
)

// Remedy says how a problem is fixed.
type Remedy string

// The remedies. Repair applies all but None and Manual.
const (
	// None is for harmless problems, such as what a crash leaves behind.
	None Remedy = "none"
	// Rebuild makes a file again from others, and loses nothing.
	Rebuild Remedy = "rebuild"
	// Refill marks a replica as damaged, so that it is repaired from other replicas after the next start.
	Refill Remedy = "refill"
	// Quarantine sets damaged records aside, and so loses their offsets.
	Quarantine Remedy = "quarantine"
	// Manual needs a person, and the problem's Detail says what to do.
	Manual Remedy = "manual"
)

// Problem is one thing that is wrong.
type Problem struct {
	Path   string `json:"path"`
	Detail string `json:"detail"`
	Remedy Remedy `json:"remedy"`
}

// Loss is what one partition loses in a repair.
type Loss struct {
	Topic     string      `json:"topic"`
	Partition int32       `json:"partition"`
	Offsets   []log.Range `json:"offsets"`
	// Transactions are aborted, since their markers may be among the offsets.
	Transactions []Transaction `json:"transactions"`
	// OtherReplicas are not known to be in sync, but may well have the offsets.
	OtherReplicas []int32 `json:"otherReplicas"`
}

// Transaction is one that a repair aborts in a partition.
type Transaction struct {
	ProducerID  int64 `json:"producerId"`
	FirstOffset int64 `json:"firstOffset"`
}

// Report is what a check found.
type Report struct {
	Partitions int       `json:"partitionCount"`
	Batches    int64     `json:"batches"`
	Bytes      int64     `json:"bytes"`
	Problems   []Problem `json:"problems"`
	Losses     []Loss    `json:"losses"`
	// Repaired says that all but the Manual problems have been fixed.
	Repaired bool `json:"repaired"`

	// steps are the repair, in order.
	steps []func(context.Context) error
}

// Count returns how many problems have one of some remedies.
func (r *Report) Count(remedies ...Remedy) (count int) {
	for _, problem := range r.Problems {
		if slices.Contains(remedies, problem.Remedy) {
			count++
		}
	}
	return count
}

// Repair carries out the remedies. The directory must have stayed locked since the check.
func (r *Report) Repair(ctx context.Context) error {
	for _, step := range r.steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w: the repair did not finish, and can be run again", err)
		}
	}
	r.Repaired = true
	return nil
}

// Options describe a check.
type Options struct {
	Settings *config.Settings
	Keys     quorum.Keys
	// Progress, unless nil, is called with the number of partitions read so far.
	Progress func(done, total int)
}

type checker struct {
	Options
	*Report
	dir *datadir.Stopped
	// owner and image are nil if they cannot be read.
	owner *datadir.Owner
	image *metadata.Image
	// replayCount is how many partitions have records to replay from the journal.
	replayCount int
}

// Check reads a whole data directory. Damage goes in the report. An error means that a file
// could not be read.
func Check(ctx context.Context, dir *datadir.Stopped, options Options) (*Report, error) {
	c := &checker{Options: options, Report: &Report{Problems: []Problem{}, Losses: []Loss{}}, dir: dir, owner: dir.Owner}
	members, err := c.checkMetadata()
	if err != nil {
		return nil, err
	}
	c.checkIdentity(members)
	if err := c.checkOptionalFiles(); err != nil {
		return nil, err
	}
	if err := c.checkVolume(); err != nil {
		return nil, err
	}
	if err := c.checkPartitions(ctx); err != nil {
		return nil, err
	}
	if owner := dir.Owner; owner != nil && len(c.steps) > 0 {
		// A repair writes files in the current format, so upgrade the directory's format number first.
		c.steps = slices.Insert(c.steps, 0, func(context.Context) error { return dir.SetOwner(*owner) })
	}
	return c.Report, nil
}

func (c *checker) add(path string, remedy Remedy, format string, args ...any) {
	c.Problems = append(c.Problems, Problem{Path: path, Detail: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (c *checker) checkMetadata() ([]quorum.Member, error) {
	path := c.dir.MetadataPath()
	stored, image, err := rebuild.ReadStore(path, c.Keys)
	c.image = image
	if err == nil && stored.MetaPageDamaged {
		c.add(path, None, "one of its two meta pages is garbled; nothing is lost, and the file is written again at start-up")
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && !c.dir.HasPartitions:
		c.add(path, None, "it is missing, as after a first start that was cut short")
	case errors.Is(err, fs.ErrNotExist):
		c.add(path, Manual, "it is missing: %s", datadir.MetadataAdvice)
	case errors.Is(err, vfs.ErrCorrupt):
		c.add(path, Manual, "%v: %s", err, datadir.MetadataAdvice)
	case err != nil:
		return nil, err
	case c.image.ClusterID() == "":
		c.image = nil
		c.add(path, None, "the node has yet to get its cluster's metadata")
	default:
		return stored.Members, nil
	}
	return nil, nil
}

func (c *checker) checkVolume() error {
	err := c.dir.CheckVolume()
	if !errors.Is(err, datadir.ErrVolumeMissing) {
		return err
	}
	c.add(c.dir.PartitionsPath(), Rebuild, "it is missing or empty, so %v: mount that, and repair only if it is gone for good", datadir.ErrVolumeMissing)
	c.steps = append(c.steps, func(context.Context) error { return c.dir.AcceptVolume() })
	return nil
}

func (c *checker) checkOptionalFiles() error {
	for _, path := range c.dir.OptionalPaths() {
		data, err := vfs.ReadFile(c.dir.Files(), path)
		if err == nil {
			_, err = vfs.VerifyChecksum(data)
		}
		if errors.Is(err, vfs.ErrCorrupt) {
			c.add(path, Rebuild, "it fails its checksum; without it, the node begins a new one")
			c.steps = append(c.steps, func(context.Context) error { return c.dir.Files().Remove(path) })
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (c *checker) checkIdentity(members []quorum.Member) {
	path := c.dir.IdentityPath()
	if c.owner != nil {
		if len(members) == 1 && members[0].NodeID == c.owner.NodeID && members[0].RaftID != c.owner.RaftID {
			c.add(path, Manual, "it and the metadata come from different directories: %s", datadir.MetadataAdvice)
		}
		return
	}
	// Look for a member's ids in what is left of the damaged identity file.
	if len(members) > 1 {
		members = slices.DeleteFunc(slices.Clone(members), func(m quorum.Member) bool {
			return !bytes.Contains(c.dir.RawIdentity, strconv.AppendUint(nil, m.RaftID, 10)) &&
				!bytes.Contains(c.dir.RawIdentity, base64.StdEncoding.AppendEncode(nil, m.DirectoryID[:]))
		})
	}
	if len(members) != 1 {
		c.add(path, Manual, "it is missing or damaged, and the metadata does not tell whose directory this is: "+
			"copy that file from a copy of this directory, run minnow restore into a new one, or %s", datadir.ReplacementAdvice)
		return
	}
	c.owner = &datadir.Owner{NodeID: members[0].NodeID, RaftID: members[0].RaftID, DirectoryID: members[0].DirectoryID}
	c.add(path, Rebuild, "it is missing or damaged; the metadata says that this is node %d", c.owner.NodeID)
	c.steps = append(c.steps, func(context.Context) error { return c.dir.SetOwner(*c.owner) })
}
