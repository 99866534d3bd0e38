//go:build synctests

package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata/quorum"
)

func (n *nemesis) slowDisk() {
	m, delay := n.victim(), n.upTo(1500*time.Millisecond)
	r := m.run
	r.set(func() { r.delay = delay })
	n.begin("slow disks", fmt.Sprint(m.name(), " by ", delay), func() { r.set(func() { r.delay = 0 }) })
}

// failDisk is ended as an operator would end it, by a restart. There is no reboot, so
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

// failoverLimit is how long a node with a hung disk may keep its partitions.
const failoverLimit = 15 * time.Second

// hangDisk makes no sync return until the fault ends, on the whole disk or on all but the
// metadata. Half the time it is the only fault, and the node must then step aside.
func (n *nemesis) hangDisk() {
	isAlone := n.oneIn(2)
	if isAlone && !n.healAll() {
		return
	}
	m, withMetadata := n.victim(), n.oneIn(2)
	r, thaw := m.run, m.hang(withMetadata)
	n.begin("hung disks", fmt.Sprint(m.name(), ", with the metadata: ", withMetadata), func() {
		if m.run == r && n.oneIn(3) {
			m.crashNow(n.rng, false)
			m.start()
		}
		thaw()
	})
	if !isAlone {
		return
	}
	defer n.health.expectProblem(m.name() + " has a hung disk")()
	if !pause(n.ctx, failoverLimit) {
		return
	}
	view, err := n.metadataOf(n.ctx, n.machines[int(m.id)%nodes])
	if err != nil {
		n.fail("asking who leads: %v", err)
		return
	}
	for _, topic := range view.Topics {
		for _, p := range topic.Partitions {
			if p.Leader == m.id || p.Leader < 0 {
				n.fail("%v after the disk of %s hung, %s-%d has the leader %d", failoverLimit, m.name(), *topic.Topic, p.Partition, p.Leader)
				return
			}
		}
	}
	pause(n.ctx, 2*healthInterval)
}

// tearSectors cuts the power of a machine whose disk garbles the sectors that it was
// writing, with the acknowledged data that they held.
func (n *nemesis) tearSectors() {
	if !n.allowLoss() {
		return
	}
	m := n.victim()
	m.crashDuring(n.rng, true)
	var torn []memfs.Range
	m.files, torn = m.files.TearingPowerCut(rand.New(rand.NewPCG(n.rng.Uint64(), 0)))
	n.mayReportDamage.Store(true)
	for _, part := range torn {
		// Fewer random bytes could turn up again by chance.
		if log.IsSegment(part.Path) && part.Length >= 4 {
			n.damage = append(n.damage, damagedPart{m, part.Path, m.files.Contents(part.Path)[part.Offset:][:part.Length]})
		}
	}
	n.count("torn sectors", len(torn))
	n.begin("power cuts that tear sectors", fmt.Sprint(m.name(), " ", torn), m.ensureUp)
}

// tearMetadata garbles one of the two meta pages of a stopped node's metadata.db. The
// simulated nodes keep their metadata in memory, so it goes through a real file for this.
func (n *nemesis) tearMetadata() {
	isNewer := n.oneIn(3)
	if isNewer && !n.allowLoss() {
		return
	}
	m := n.victim()
	n.stop(m)
	n.begin("torn meta pages", fmt.Sprint(m.name(), ", the newer: ", isNewer), m.ensureUp)
	before, _ := m.store.Load() // A store in memory cannot fail.
	after, err := loadAfterTear(filepath.Join(n.scratchDirectory(), "metadata.db"), before, isNewer, n.rng)
	switch {
	case isNewer && errors.Is(err, vfs.ErrCorrupt) && n.canBeWiped(m):
		n.note("%s is wiped, as its error advises: %v", m.name(), err)
		m.wipe()
	case isNewer && errors.Is(err, vfs.ErrCorrupt):
		n.note("the metadata of %s is rightly refused: %v", m.name(), err)
	case err != nil:
		n.fail("the metadata of %s does not open: %v", m.name(), err)
	case len(after.Entries) != len(before.Entries) || after.HardState.String() != before.HardState.String():
		n.fail("the metadata of %s has lost a committed transaction", m.name())
	}
}

// loadAfterTear saves a state in a bbolt file, in two transactions, tears a meta page
// and loads what is left.
func loadAfterTear(path string, state quorum.State, isNewer bool, rng *rand.Rand) (quorum.State, error) {
	store, err := quorum.OpenBolt(path, quorum.Keys{})
	if err != nil {
		return quorum.State{}, err
	}
	err = store.Save(quorum.State{Snapshot: state.Snapshot})
	err = errors.Join(err, store.Save(quorum.State{HardState: state.HardState, Entries: state.Entries}), store.Close())
	data, readErr := os.ReadFile(path)
	if err = errors.Join(err, readErr); err != nil {
		return quorum.State{}, err
	}

	const pageBytes, sectorBytes, transactionIDAt = 4096, 512, 64
	page := data[:sectorBytes]
	firstIsNewer := binary.NativeEndian.Uint64(data[transactionIDAt:]) > binary.NativeEndian.Uint64(data[pageBytes+transactionIDAt:])
	if firstIsNewer != isNewer {
		page = data[pageBytes:][:sectorBytes]
	}
	for i := range page {
		page[i] = byte(rng.Uint32())
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return quorum.State{}, err
	}
	if store, err = quorum.OpenBolt(path, quorum.Keys{}); err != nil {
		return quorum.State{}, err
	}
	state, err = store.Load()
	return state, errors.Join(err, store.Close())
}

// unmountPartitions starts a node once without the volume that holds its partitions.
// The node may refuse to start. A topic that only it has must lose nothing.
func (n *nemesis) unmountPartitions() {
	if !n.healAll() || !n.allowLoss() {
		return
	}
	m := n.victim()
	topic := n.newScratchTopic([]*machine{m})
	if topic == nil {
		return
	}
	defer topic.remove()
	n.stop(m)
	n.mayReportDamage.Store(true)
	n.begin("missing volumes", m.name(), nil)
	const volume = "volume"
	err := m.files.Rename(partitionsDirectory, volume)
	if n.oneIn(2) {
		err = errors.Join(err, m.files.MkdirAll(partitionsDirectory)) // The mount point is left.
	}
	// A real node has this file, which tells a missing volume from a first start that was cut short.
	store := filepath.Join(dataDirectory, "metadata.db")
	err = errors.Join(err, vfs.WriteFile(m.files, store, []byte("the simulation keeps it in memory")))
	m.operatorFix = func() {}
	m.start()
	ctx, cancel := context.WithTimeout(n.ctx, 6*time.Second)
	defer cancel()
	for pause(ctx, time.Second) {
		n.note("writing without the volume: %v", topic.write(ctx))
	}
	m.operatorFix = nil
	m.shutDown()

	m.lastStopped = nil // That copy lacks the volume.
	n.note("UNDO missing volumes")
	err = errors.Join(err, m.files.Remove(store), m.files.RemoveAll(partitionsDirectory))
	err = errors.Join(err, m.files.Rename(volume, partitionsDirectory), m.files.SyncDir(dataDirectory))
	if err != nil {
		n.fail("moving the volume: %v", err)
	}
	m.start()
	n.eventually("the records on the volume are served", topic.checkRecords)
}
