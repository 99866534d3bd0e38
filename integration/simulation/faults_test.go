//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/vfs"
)

const flippedBits = "flipped bits"

// nemesis injects one seed's faults, from one goroutine.
type nemesis struct {
	*world
	rng *rand.Rand
	// cures end the faults that are in force, oldest first.
	cures []func()
}

type fault struct {
	weight int
	inject func(*nemesis)
}

func faults() []fault {
	return []fault{
		{4, func(n *nemesis) { n.crash(false) }},
		{4, func(n *nemesis) { n.crash(true) }},
		{2, (*nemesis).cutAllPower},
		{2, (*nemesis).restartGracefully},
		{4, (*nemesis).isolate},
		{2, (*nemesis).split},
		{3, (*nemesis).blockOneWay},
		{3, (*nemesis).freeze},
		{1, (*nemesis).resetConnections},
		{2, (*nemesis).slowDisk},
		{2, (*nemesis).failDisk},
		{3, (*nemesis).reassign},
		{2, (*nemesis).changeVoters},
		{1, (*nemesis).flipBit},
		{1, (*nemesis).wipe},
	}
}

// rage injects faults that overlap, and then heals them all.
func (n *nemesis) rage(count int) {
	var lottery []func(*nemesis)
	for _, f := range faults() {
		lottery = append(lottery, slices.Repeat([]func(*nemesis){f.inject}, f.weight)...)
	}
	for ; count > 0 && n.ctx.Err() == nil; count-- {
		lottery[n.rng.IntN(len(lottery))](n)
		// Some faults are over before anybody notices, and some outlast every timeout.
		pause(n.ctx, n.upTo([]time.Duration{300 * time.Millisecond, 3 * time.Second, 7 * time.Second}[n.rng.IntN(3)]))
		for len(n.cures) > 0 && n.rng.IntN(3) > 0 {
			n.cure(n.rng.IntN(len(n.cures)))
		}
		pause(n.ctx, n.upTo(time.Second))
	}
	n.cureAll()
}

func (n *nemesis) upTo(limit time.Duration) time.Duration {
	return time.Duration(n.rng.Int64N(limit.Milliseconds())) * time.Millisecond
}

// begin announces a fault, and keeps its cure if it needs one.
func (n *nemesis) begin(kind string, detail any, cure func()) {
	n.note("FAULT %s: %v", kind, detail)
	n.count(kind, 1)
	if cure != nil {
		n.cures = append(n.cures, func() {
			n.note("CURE %s: %v", kind, detail)
			cure()
		})
	}
}

func (n *nemesis) cure(i int) {
	cure := n.cures[i]
	n.cures = slices.Delete(n.cures, i, i+1)
	cure()
}

func (n *nemesis) cureAll() {
	for len(n.cures) > 0 {
		n.cure(0)
	}
}

// victim returns a machine that is up, having started one if need be.
func (n *nemesis) victim() *machine {
	m := n.machines[n.rng.IntN(len(n.machines))]
	m.ensureUp()
	return m
}

func (m *machine) ensureUp() {
	if m.run == nil {
		m.start()
	}
}

func (n *nemesis) crash(losesPower bool) {
	m, kind := n.victim(), "kills"
	if losesPower {
		kind = "power cuts"
	}
	m.crash(n.rng, losesPower)
	n.begin(kind, m.name(), m.ensureUp)
}

// cutAllPower brings the machines back in any order, so that the one that knows
// most may be the last.
func (n *nemesis) cutAllPower() {
	first := n.victim()
	first.crash(n.rng, true)
	n.count("power cuts of all", 1)
	for _, m := range n.machines {
		if m.run != nil {
			m.crashNow(n.rng, true)
		}
		n.begin("power cuts", m.name(), m.ensureUp)
	}
}

func (n *nemesis) restartGracefully() {
	m := n.victim()
	n.begin("shutdowns", m.name(), m.ensureUp)
	m.shutDown()
}

func names(machines []*machine) []string {
	var all []string
	for _, m := range machines {
		all = append(all, m.name())
	}
	return all
}

// block holds up what some machines send to others, and the reverse if bothWays.
func (n *nemesis) block(senders, receivers []string, bothWays bool) (unblock func()) {
	var unblocks []func()
	for _, from := range senders {
		for _, to := range receivers {
			if from != to {
				unblocks = append(unblocks, n.network.Block(from, to))
			}
			if from != to && bothWays {
				unblocks = append(unblocks, n.network.Block(to, from))
			}
		}
	}
	return func() {
		for _, unblock := range unblocks {
			unblock()
		}
	}
}

// isolate leaves a node its clients, so that a deposed leader goes on taking records.
func (n *nemesis) isolate() {
	m := n.victim()
	n.begin("partitions", m.name(), n.block([]string{m.name()}, names(n.machines), true))
}

func (n *nemesis) split() {
	all := slices.Concat(names(n.machines), n.clientMachines)
	var sides [2][]string
	for _, name := range all {
		side := n.rng.IntN(2)
		sides[side] = append(sides[side], name)
	}
	n.begin("partitions", sides, n.block(sides[0], sides[1], true))
}

func (n *nemesis) blockOneWay() {
	one := []string{n.victim().name()}
	others := slices.DeleteFunc(slices.Concat(names(n.machines), n.clientMachines), func(string) bool { return n.rng.IntN(3) == 0 })
	if n.rng.IntN(2) == 0 {
		one, others = others, one
	}
	n.begin("one-way partitions", fmt.Sprint(one, " to ", others), n.block(one, others, false))
}

// freeze is as near to SIGSTOP as a goroutine allows: the process's timers run on,
// but nothing reaches it or leaves it, and no sync returns.
func (n *nemesis) freeze() {
	m, duration := n.victim(), n.upTo(6*time.Second)
	r := m.run
	n.begin("pauses", fmt.Sprint(m.name(), " for ", duration), nil)
	r.set(func() { r.stalledUntil = time.Now().Add(duration) })
	time.AfterFunc(duration, n.block([]string{m.name()}, slices.Concat(names(n.machines), n.clientMachines), true))
}

func (n *nemesis) resetConnections() {
	m := n.victim()
	n.begin("resets", m.name(), nil)
	m.run.process.ResetConnections()
}

func (n *nemesis) slowDisk() {
	m, delay := n.victim(), n.upTo(1500*time.Millisecond)
	r := m.run
	r.set(func() { r.delay = delay })
	n.begin("slow disks", fmt.Sprint(m.name(), " by ", delay), func() { r.set(func() { r.delay = 0 }) })
}

// failDisk is cured as an operator would, by a restart. There is no reboot, so
// what a failed sync has dropped can still be read.
func (n *nemesis) failDisk() {
	m, operations := n.victim(), n.rng.IntN(20)
	r := m.run
	r.set(func() { r.failing, r.failIn = true, operations })
	n.begin("failing disks", m.name(), func() {
		if m.run == r {
			m.crashNow(n.rng, false)
			m.start()
		}
	})
}

// inBackground makes a request that the other faults may well defeat.
func (n *nemesis) inBackground(what string, request func(context.Context) error) {
	n.processes.Go(func() {
		ctx, cancel := context.WithTimeout(n.ctx, 3*time.Second)
		defer cancel()
		err := request(ctx)
		if n.note("%s: %v", what, err); err == nil {
			n.count(what, 1)
		}
	})
}

func (n *nemesis) reassign() {
	topic := []string{eventsTopic, queueTopic, tableTopic, "__consumer_offsets", "__transaction_state", "__share_group_state"}[n.rng.IntN(6)]
	wanted := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: n.rng.Int32N(partitions)}
	for _, i := range n.rng.Perm(nodes)[:replicas] {
		wanted.Replicas = append(wanted.Replicas, n.machines[i].id)
	}
	n.note("FAULT moving %s-%d to %v", topic, wanted.Partition, wanted.Replicas)
	move := func(ctx context.Context) error {
		request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
		request.TimeoutMillis = 2000
		request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{wanted}},
		}
		response, err := request.RequestWith(ctx, n.admin)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	cancels, after := n.rng.IntN(4) == 0, n.upTo(100*time.Millisecond)
	n.inBackground("reassignments", func(ctx context.Context) error {
		err := move(ctx)
		if err == nil && cancels && pause(ctx, after) {
			wanted.Replicas = nil
			n.note("cancelling the reassignment: %v", move(ctx))
		}
		return err
	})
}

// changeVoters makes the one node that does not vote a voter or, if all do,
// takes one's vote away.
func (n *nemesis) changeVoters() {
	choice := n.rng.IntN(nodes)
	n.note("FAULT changing the voters")
	n.inBackground("voter changes", func(ctx context.Context) error {
		members, err := n.describeQuorum(ctx)
		if err != nil {
			return err
		}
		if len(members.CurrentVoters) == nodes {
			leaving, request := members.CurrentVoters[choice], kmsg.NewPtrRemoveRaftVoterRequest()
			request.VoterID, request.VoterDirectoryID = leaving.ReplicaID, leaving.ReplicaDirectoryID
			response, err := request.RequestWith(ctx, n.admin)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(response.ErrorCode)
		}
		if len(members.Observers) == 0 {
			return errors.New("there is no observer")
		}
		joining, request := members.Observers[0], kmsg.NewPtrAddRaftVoterRequest()
		request.VoterID, request.VoterDirectoryID, request.TimeoutMillis = joining.ReplicaID, joining.ReplicaDirectoryID, 2000
		request.Listeners = []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: fmt.Sprint("node", joining.ReplicaID), Port: controllerPort}}
		response, err := request.RequestWith(ctx, n.admin)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// The last two faults destroy a copy. No system survives that together with any
// other fault, so they wait for a sound cluster, and leave one.

func (n *nemesis) wipe() {
	if n.cureAll(); !n.converge() {
		return
	}
	m := n.victim()
	n.begin("wipes", m.name(), nil)
	m.crashNow(n.rng, n.rng.IntN(2) == 0)
	pause(n.ctx, n.upTo(4*time.Second))
	m.wipe()
	m.start()
	n.converge()
}

func (n *nemesis) flipBit() {
	if n.cureAll(); !n.converge() {
		return
	}
	m := n.victim()
	directory := filepath.Join(dataDirectory, "partitions", fmt.Sprintf("%x-%d", n.eventsID, n.rng.IntN(partitions)))
	entries, _ := m.files.List(directory) // The node may have no such replica.
	entries = slices.DeleteFunc(entries, func(entry vfs.Entry) bool { return !strings.HasSuffix(entry.Name, ".log") })
	if len(entries) < 2 {
		return
	}
	// Not the last segment, where a crash could pass the damage off as a torn write.
	segment := entries[n.rng.IntN(len(entries)-1)]
	position, repairs := n.rng.Int64N(segment.SizeBytes), n.counted("repairs")
	n.begin(flippedBits, fmt.Sprint(m.name(), " ", directory, "/", segment.Name, " byte ", position), nil)
	if err := flip(m.files, filepath.Join(directory, segment.Name), position, n.rng.IntN(8)); err != nil {
		n.fail("flipping a bit: %v", err)
	}
	n.eventually("the flipped bit is found", func(context.Context) error {
		if n.counted("repairs") == repairs {
			return errors.New("no replica has been repaired")
		}
		return nil
	})
	n.converge()
}

func flip(files vfs.FS, path string, position int64, bit int) error {
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	var data [1]byte
	_, readErr := file.ReadAt(data[:], position)
	data[0] ^= 1 << bit
	_, writeErr := file.WriteAt(data[:], position)
	return errors.Join(readErr, writeErr, file.Close())
}
