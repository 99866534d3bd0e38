package rebuild

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
)

// AnyFounder leaves the choice of the founder to NewPlan.
const AnyFounder = -1

// Backup is the metadata in an archive.
type Backup struct {
	ClusterID string
	// Controllers has the nodes that could vote.
	Controllers []int32
	// Image decrypts the metadata. It is called only on the founder, so only that node needs the key.
	Image func() (*metadata.Image, error)
}

// Options describe a recovery. All but Keys and Settings must be the same on every node.
type Options struct {
	Keys quorum.Keys
	// Settings are needed with a Backup, for the defaults of its topics.
	Settings *config.Settings
	// Surveys has one survey for each node that survives, this one included.
	Surveys []*Survey
	// Lost lists the brokers whose disks are gone.
	Lost []int32
	// Backup, unless nil, is used in place of the survivors' metadata.
	Backup *Backup
	// SegmentsOnly starts from empty metadata, and so loses configs, users and ACLs.
	SegmentsOnly bool
	// Founder is the node that gets the metadata, or AnyFounder.
	Founder int32
}

// Plan is what a recovery does to one node.
type Plan struct {
	NodeID  int32 `json:"nodeId"`
	Founder int32 `json:"founder"`
	// Findings is nil unless this node is the founder.
	Findings *Findings `json:"findings"`
	// BackupUnrelated says that the backup may be another cluster's: no node knows its
	// cluster's id, and the backup has none of the topics on disk.
	BackupUnrelated bool `json:"backupUnrelated"`
	// Kept is where Apply has put a copy of the node's old metadata, if it had any.
	Kept string `json:"keptPath"`

	dir   *datadir.Stopped
	keys  quorum.Keys
	state quorum.State
	// losses are recorded before the metadata is replaced.
	losses []datadir.Loss
}

// NewPlan checks a recovery and works out this node's part. It writes nothing.
func NewPlan(dir *datadir.Stopped, options Options) (*Plan, error) {
	own, image, err := readMetadata(dir, options.Keys)
	if err != nil {
		return nil, err
	}
	if err := options.check(own); err != nil {
		return nil, err
	}
	plan := &Plan{NodeID: own.NodeID, dir: dir, keys: options.Keys}
	if plan.Founder, err = options.founder(); err != nil {
		return nil, err
	}
	if plan.Founder != own.NodeID {
		plan.losses = options.lossesForOthers(plan.Founder, image)
		return plan, nil
	}
	if options.Backup != nil {
		image, err = options.Backup.Image()
	} else if options.SegmentsOnly {
		image, err = metadata.DecodeImage(nil)
	}
	if err != nil {
		return nil, err
	}
	for _, id := range unsurveyed(image, options.Surveys) {
		if !slices.Contains(options.Lost, id) {
			return nil, fmt.Errorf("broker %d has no survey: pass what minnow metadata survey prints there, or --lost %d if its disk is gone", id, id)
		}
	}
	plan.BackupUnrelated = options.Backup != nil && isUnrelated(image, options.Surveys)
	var configs map[ID]map[string]string
	var held []HeldTopic
	if options.Backup != nil {
		configs, held = holdDeletion(image, options.Surveys, options.Settings)
	}
	if image, plan.Findings, err = reconcile(image, options.Surveys, configs); err != nil {
		return nil, err
	}
	plan.Findings.TopicsHeld = append(plan.Findings.TopicsHeld, held...)
	plan.losses = slices.Concat(plan.Findings.losses, options.unknownLosses())
	// Use a term above every survey's, so that a repeated recovery picks this node again.
	var term uint64
	for _, survey := range options.Surveys {
		term = max(term, survey.Metadata.Term)
	}
	plan.state, err = NewQuorumState(dir.Owner, term+1, image)
	return plan, err
}

// unknownLosses returns one loss that covers every partition, if brokers were lost along
// with the current metadata. Any partition may then have had its only complete replica on
// them.
func (o *Options) unknownLosses() []datadir.Loss {
	if len(o.Lost) == 0 || o.Backup == nil && !o.SegmentsOnly {
		return nil
	}
	return []datadir.Loss{datadir.UnlistedLoss(fmt.Sprintf("any partition may lack records that only the lost brokers %v had", o.Lost))}
}

// lossesForOthers returns the losses that a node other than the founder records. Normally
// there are none. But a founder without records may be only a controller, which clients
// never ask for losses, so then the other nodes record them too.
func (o *Options) lossesForOthers(founder int32, own *metadata.Image) []datadir.Loss {
	if slices.ContainsFunc(o.Surveys, func(s *Survey) bool { return s.NodeID == founder && len(s.Replicas) > 0 }) {
		return nil
	}
	if own != nil {
		if _, findings, err := Reconcile(own, o.Surveys); err == nil {
			return append(findings.losses, o.unknownLosses()...)
		}
	}
	return o.unknownLosses()
}

// isUnrelated reports whether the disks have records, and nothing ties them to an image.
func isUnrelated(image *metadata.Image, surveys []*Survey) (unrelated bool) {
	for _, survey := range surveys {
		if survey.ClusterID != "" || slices.ContainsFunc(survey.Replicas, func(r Replica) bool { return image.TopicByID(protocol.TopicID(r.TopicID)) != nil }) {
			return false
		}
		unrelated = unrelated || len(survey.Replicas) > 0
	}
	return unrelated
}

// NewQuorumState returns the Raft state of a new quorum whose only voter is owner, and whose
// snapshot is image.
func NewQuorumState(owner *datadir.Owner, term uint64, image *metadata.Image) (quorum.State, error) {
	encoded, err := image.Encode()
	if err != nil {
		return quorum.State{}, err
	}
	// The node gives its address when it starts.
	return quorum.Refound(quorum.Member{RaftID: owner.RaftID, NodeID: owner.NodeID, DirectoryID: owner.DirectoryID}, term, encoded)
}

func (o *Options) check(own *Survey) error {
	clusterID, seen := "", make(map[int32]bool)
	if o.Backup != nil {
		clusterID = o.Backup.ClusterID
	}
	for _, survey := range o.Surveys {
		switch id := survey.NodeID; {
		case seen[id]:
			return fmt.Errorf("there are two surveys of node %d", id)
		case slices.Contains(o.Lost, id):
			return fmt.Errorf("node %d has a survey, so it is not lost", id)
		case clusterID != "" && survey.ClusterID != "" && survey.ClusterID != clusterID:
			return fmt.Errorf("node %d belongs to cluster %q, and the backup or another node to cluster %q", id, survey.ClusterID, clusterID)
		case id == own.NodeID && survey.DirectoryID != own.DirectoryID:
			return fmt.Errorf("the survey of node %d is of another data directory", id)
		case id == own.NodeID && survey.Metadata != own.Metadata:
			return fmt.Errorf("the metadata of node %d has changed since its survey: if it was recovered, start it; if it has run, survey every node again", id)
		}
		seen[survey.NodeID], clusterID = true, cmp.Or(clusterID, survey.ClusterID)
	}
	if !seen[own.NodeID] {
		return fmt.Errorf("no survey is of this node, %d: give every node the same surveys, its own among them", own.NodeID)
	}
	return nil
}

// founder returns the controller with the newest metadata or, if that is not
// used, the one with the lowest id.
func (o *Options) founder() (int32, error) {
	usesOwn := o.Backup == nil && !o.SegmentsOnly
	candidates := slices.DeleteFunc(slices.Clone(o.Surveys), func(s *Survey) bool {
		switch {
		case usesOwn && s.Metadata.Index == 0:
			return true
		case o.Founder != AnyFounder:
			return s.NodeID != o.Founder
		case o.Backup != nil && slices.Contains(o.Backup.Controllers, s.NodeID), o.SegmentsOnly && len(o.Surveys) == 1:
			return false
		}
		return !s.Metadata.Controller
	})
	switch {
	case len(candidates) > 0:
	case o.Founder != AnyFounder:
		return 0, fmt.Errorf("node %d cannot be the founder: it has no survey, or no metadata to begin from", o.Founder)
	case usesOwn:
		return 0, errors.New("no controller has metadata that can be read: pass --backup FILE, " +
			"or --segments-only to do without configs, users and ACLs")
	default:
		return 0, errors.New("no surveyed node is known to be a controller: name one with --founder")
	}
	return slices.MaxFunc(candidates, func(a, b *Survey) int {
		newer := cmp.Or(cmp.Compare(a.Metadata.Term, b.Metadata.Term), cmp.Compare(a.Metadata.Index, b.Metadata.Index))
		if !usesOwn {
			newer = 0
		}
		return cmp.Or(newer, cmp.Compare(b.NodeID, a.NodeID))
	}).NodeID, nil
}

// Apply replaces the node's metadata in one step, having kept a copy of the old.
func (p *Plan) Apply() error {
	if err := p.keepOld(); err != nil {
		return fmt.Errorf("keeping a copy of the old metadata: %w", err)
	}
	losses, err := p.dir.Losses()
	if err == nil {
		err = losses.Record(p.losses...)
	}
	if err != nil {
		return err
	}
	return quorum.WriteBolt(p.dir.MetadataPath(), p.keys, p.state)
}

func (p *Plan) keepOld() error {
	old, err := os.ReadFile(p.dir.MetadataPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for number := 1; ; number++ {
		p.Kept = fmt.Sprintf("%s.before-recovery-%d", p.dir.MetadataPath(), number)
		file, err := os.OpenFile(p.Kept, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return err
		}
		_, err = file.Write(old)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return errors.Join(err, os.Remove(p.Kept))
		}
		return p.dir.Files().SyncDir(p.dir.Path())
	}
}
