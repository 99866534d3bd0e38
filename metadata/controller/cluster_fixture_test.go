package controller

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

const threeVoters = "controller.quorum.voters=1@n1:9093,2@n2:9093,3@n3:9093"

// cluster is nodes on one network, in fake time.
type cluster struct {
	t       *testing.T
	network *network
	members map[int32]*member
	disks   uint64
}

// member is a machine: its settings, its disk, and its node while that runs.
type member struct {
	*Service
	id       int32
	address  string
	settings []string
	disk     *disk
	epoch    int64
	// snapshots counts the commits that said All.
	snapshots atomic.Int32
}

// disk is a store whose transactions take a while.
type disk struct {
	quorum.Store
	id    uint64
	delay atomic.Int64
}

func (d *disk) Save(change quorum.State) error {
	<-time.After(time.Duration(d.delay.Load()) + time.Millisecond)
	return d.Store.Save(change)
}

func (d *disk) directoryID() [16]byte { return [16]byte{0: 1, 15: byte(d.id)} }

func inCluster(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, network: newNetwork(), members: make(map[int32]*member)}
		defer func() { c.kill(slices.Collect(maps.Keys(c.members))...) }()
		test(c)
	})
}

func inClusterOfThree(t *testing.T, test func(*cluster)) {
	inCluster(t, func(c *cluster) {
		for id := range int32(3) {
			c.add(id+1, threeVoters)
		}
		c.start(1, 2, 3)
		test(c)
	})
}

func (c *cluster) add(id int32, settings ...string) *member {
	m := &member{id: id, address: fmt.Sprintf("n%d:9093", id), settings: settings}
	c.members[id] = m
	c.wipe(id)
	return m
}

func (c *cluster) wipe(id int32) {
	c.disks++
	c.members[id].disk = &disk{Store: quorum.NewMemory(), id: c.disks}
}

// launch starts a member's node and registers its broker.
func (c *cluster) launch(m *member) error {
	pairs := []string{fmt.Sprint("node.id=", m.id), "controller.listener.names=CONTROLLER", "listeners=PLAINTEXT://:9092"}
	if !slices.Contains(m.settings, "process.roles=broker") {
		pairs[2] += ",CONTROLLER://" + m.address
	}
	options := Options{
		Settings: settingsOf(c.t, append(pairs, m.settings...)...), RaftID: m.disk.id, DirectoryID: m.disk.directoryID(),
		Store: m.disk, Dial: c.network.dialer(m.address),
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("node", m.id),
		OnCommit: func(_ *metadata.Image, change metadata.Change) {
			if change.All {
				m.snapshots.Add(1)
			}
		},
	}
	if options.Settings.IsController() {
		options.Listener, options.Address = c.network.listen(m.address), m.address
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	var err error
	if m.Service, err = Start(ctx, options); err == nil && options.Settings.IsBroker() {
		m.epoch, err = m.Register(ctx, metadata.Broker{ID: m.id}, LastRun{})
	}
	return err
}

func (c *cluster) start(ids ...int32) {
	c.t.Helper()
	var starts sync.WaitGroup
	for _, id := range ids {
		starts.Go(func() {
			if err := c.launch(c.members[id]); err != nil {
				c.t.Errorf("starting node %d: %v", id, err)
			}
		})
	}
	starts.Wait()
	if c.t.Failed() {
		c.t.FailNow()
	}
}

// kill stops nodes without a word to the others, and drops what they have not saved.
func (c *cluster) kill(ids ...int32) {
	for _, id := range ids {
		if m := c.members[id]; m.Service != nil {
			noError(c.t, m.Close())
			m.Service = nil
		}
	}
}

func (c *cluster) isolate(id int32) {
	for _, other := range c.members {
		c.network.cut(c.members[id].address, other.address)
		c.network.cut(other.address, c.members[id].address)
	}
}

// running returns the members whose node runs, in order of id.
func (c *cluster) running(except ...int32) (running []*member) {
	for _, id := range slices.Sorted(maps.Keys(c.members)) {
		if m := c.members[id]; m.Service != nil && !slices.Contains(except, id) {
			running = append(running, m)
		}
	}
	return running
}

// within lets fake time pass until holds is true, which must be before the limit.
func (c *cluster) within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for began := time.Now(); !holds(); <-time.After(10 * time.Millisecond) {
		if time.Since(began) >= limit {
			c.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

func (m *member) status() quorum.Status {
	status, _ := m.quorum.Watch()
	return status
}

// controller returns the node that leads in the highest term.
func (c *cluster) controller() (leader *member) {
	c.t.Helper()
	c.within(time.Minute, "there is a controller", func() bool {
		for _, m := range c.running() {
			if status := m.status(); status.Leading && (leader == nil || status.Term > leader.status().Term) {
				leader = m
			}
		}
		return leader != nil
	})
	return leader
}

// awaitAgreement waits until the running nodes have one image, in which none of them is fenced.
func (c *cluster) awaitAgreement() *metadata.Image {
	c.t.Helper()
	var image *metadata.Image
	c.within(20*time.Second, "the nodes agree", func() bool {
		image = c.controller().Image()
		return !slices.ContainsFunc(c.running(), func(m *member) bool {
			broker := image.Broker(m.id)
			return m.Image().Offset() != image.Offset() || broker != nil && broker.Fenced
		})
	})
	for _, m := range c.running() {
		if own := m.Image(); own.Offset() == image.Offset() && dump(own) != dump(image) {
			c.t.Fatalf("node %d has\n%s\nand the controller\n%s", m.id, dump(own), dump(image))
		}
	}
	return image
}

func (c *cluster) create(through *member, name string, partitions int32, replicas int16) *metadata.Topic {
	c.t.Helper()
	response, err := through.Do(c.t.Context(), creating(name, partitions, replicas))
	noError(c.t, err)
	if code := response.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode; code != errcode.None {
		c.t.Fatalf("creating %q: %s", name, errcode.Name(code))
	}
	return through.Image().Topic(name)
}

// quorumIs waits for DescribeQuorum to list these voters, and after them these observers.
func (c *cluster) quorumIs(want string) {
	c.t.Helper()
	c.within(5*time.Second, "the quorum is "+want, func() bool {
		response, err := c.running()[0].Do(c.t.Context(), &kmsg.DescribeQuorumRequest{Version: 2, Topics: []kmsg.DescribeQuorumRequestTopic{
			{Topic: metadata.LogTopic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		}})
		noError(c.t, err)
		log := response.(*kmsg.DescribeQuorumResponse).Topics[0].Partitions[0]
		var got strings.Builder
		for _, voter := range log.CurrentVoters {
			fmt.Fprint(&got, voter.ReplicaID)
		}
		for _, observer := range log.Observers {
			fmt.Fprint(&got, "+", observer.ReplicaID)
		}
		return got.String() == want
	})
}

func (c *cluster) addVoter(through *member, id int32) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	_, err := through.Do(ctx, &kmsg.AddRaftVoterRequest{
		VoterID: id, VoterDirectoryID: c.members[id].disk.directoryID(), Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER"}},
	})
	return err
}

func (c *cluster) removeVoter(through *member, id int32) error {
	_, err := through.Do(c.t.Context(), &kmsg.RemoveRaftVoterRequest{VoterID: id, VoterDirectoryID: c.members[id].disk.directoryID()})
	return err
}

func (c *cluster) wantCode(err error, want int16) {
	c.t.Helper()
	if errcode.Of(err) != want {
		c.t.Fatalf("got %v, want %s", err, errcode.Name(want))
	}
}

// hasDuties reports whether a broker leads, or is in sync for, any partition.
func hasDuties(image *metadata.Image, id int32) bool {
	for topic := range image.Topics() {
		if slices.ContainsFunc(topic.Partitions, func(p metadata.Partition) bool { return p.Leader == id || slices.Contains(p.ISR, id) }) {
			return true
		}
	}
	return false
}
