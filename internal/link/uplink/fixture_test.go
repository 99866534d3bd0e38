//go:build synctests

package uplink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link/uplink/servicetest"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/simnet"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// waitTimeout is the fake time within which anything that is awaited must happen.
const waitTimeout = 20 * time.Minute

// world is sites and their upstream, the hub, on a simulated network and fake time.
type world struct {
	*testing.T
	network *simnet.Network
	clients *simnet.Process
	hub     *machine

	mu  sync.Mutex
	log strings.Builder
}

// simulate runs a test beside a hub with the given settings, as keys and values.
func simulate(t *testing.T, hubSettings []string, test func(*world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, network: simnet.NewNetwork(10 * time.Millisecond)}
		w.wait(time.Until(time.Date(2050, 1, 1, 0, 0, 0, 0, time.UTC))) // Brokers distrust a time before their build.
		w.clients = w.network.Start("clients")
		t.Cleanup(func() {
			if t.Failed() {
				t.Log("\n" + w.log.String())
			}
			w.wait(time.Minute) // Lets what the clients left behind run out.
		})
		w.hub = w.newMachine("hub", hubSettings...)
		w.hub.start()
		test(w)
	})
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// wait lets fake time pass.
func (w *world) wait(duration time.Duration) { <-time.After(duration) }

// await returns how long it took for a condition to hold.
func (w *world) await(what string, holds func() bool) time.Duration {
	w.Helper()
	began := time.Now()
	for !holds() {
		if time.Since(began) > waitTimeout {
			w.Fatalf("waited in vain until %s", what)
		}
		w.wait(max(20*time.Millisecond, time.Since(began)/50))
	}
	return time.Since(began)
}

// machine is a broker's hardware, and the link from there to the hub.
type machine struct {
	*world
	name     string
	settings map[string]string
	files    *memfs.FS
	store    quorum.Store

	// clockError is how far the machine's clock is ahead. service, if set, stands between it and the hub.
	clockError time.Duration
	service    *servicetest.Service

	process *simnet.Process
	node    *node.Node
	uplink  atomic.Pointer[uplink]

	// linkBytesPerSecond slows what is sent to the hub, unless it is zero.
	linkBytesPerSecond atomic.Int64
	interceptor        atomic.Pointer[interceptor]
}

// interceptor sees each request to the hub. If it returns true, it has dealt with the request.
type interceptor func(key int16, request []byte, conn net.Conn) bool

func (w *world) newMachine(name string, settings ...string) *machine {
	m := &machine{world: w, name: name, files: memfs.New(), store: quorum.NewMemory(), settings: map[string]string{
		"log.dirs": "data", "listeners": "PLAINTEXT://" + name + ":9092",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "auto.create.topics.enable": "false",
	}}
	m.set(settings...)
	w.Cleanup(func() {
		if m.node != nil {
			m.kill()
		}
	})
	return m
}

func siteSettings(settings ...string) []string {
	return append([]string{"minnow.uplink.bootstrap.servers", "hub:9092", "minnow.uplink.topic.prefix", "site."}, settings...)
}

func (w *world) startSite(settings ...string) *machine {
	m := w.newMachine("site", siteSettings(settings...)...)
	m.start()
	return m
}

// startCluster starts three nodes, whose ids are their places in the result plus one.
func (w *world) startCluster(name string, settings ...string) []*machine {
	var machines []*machine
	var starts sync.WaitGroup
	for id := 1; id <= 3; id++ {
		host := fmt.Sprint(name, id)
		m := w.newMachine(host, settings...)
		m.set("node.id", fmt.Sprint(id), "listeners", "PLAINTEXT://"+host+":9092,CONTROLLER://"+host+":9093", "controller.listener.names", "CONTROLLER",
			"controller.quorum.voters", fmt.Sprintf("1@%s1:9093,2@%[1]s2:9093,3@%[1]s3:9093", name), "default.replication.factor", "3", "min.insync.replicas", "2")
		machines = append(machines, m)
		starts.Go(m.start)
	}
	starts.Wait()
	w.await("the brokers know each other", func() bool { return machines[0].node.LiveBrokers() == 3 })
	return machines
}

func (m *machine) set(settings ...string) {
	for i := 0; i < len(settings); i += 2 {
		m.settings[settings[i]] = settings[i+1]
	}
}

type unclosed struct{ quorum.Store }

func (unclosed) Close() error { return nil }

func (m *machine) start() {
	m.Helper()
	settings, err := config.Resolve(config.Layer{Values: m.settings})
	m.must(err)
	process := m.network.Start(m.name)
	m.process = process
	options := node.Options{
		Settings: settings, Disk: &node.Disk{Files: m.files, Metadata: unclosed{m.store}}, Listen: process.Listen,
		Logger: slog.New(slog.NewTextHandler(m.world, nil)).With("machine", m.name),
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := process.Dial(ctx, network, address)
			if err == nil && strings.HasPrefix(address, "hub") && !strings.HasPrefix(m.name, "hub") {
				if m.service != nil {
					near, far := net.Pipe()
					go m.service.Relay(far, conn)
					conn = near
				}
				conn = &wire{Conn: conn, machine: m}
			}
			return conn, err
		},
	}
	if m.clockError != 0 {
		options.Clock = dataclock.New(dataclock.Options{Earliest: dataclock.BuildDate(), Wall: func() time.Time { return time.Now().Add(m.clockError) }})
	}
	if settings.HasUplink() {
		options.Attach = append(options.Attach, func(ctx context.Context, n *node.Node) {
			u := newUplink(n)
			m.uplink.Store(u)
			u.run(ctx)
		})
	}
	m.node, err = node.Start(m.Context(), options)
	m.must(err)
	m.wait(time.Millisecond)
}

func (m *machine) kill() {
	m.process.Kill()
	m.end()
}

func (m *machine) cutPower(seed uint64) {
	m.process.CutPower()
	m.end()
	m.files = m.files.PowerCut(rand.New(rand.NewPCG(seed, 0)))
}

func (m *machine) end() {
	m.files = m.files.Kill()
	_ = m.node.Kill() // It has lost its disk.
	m.node = nil
}

func (m *machine) shutDown() {
	m.must(m.node.Close())
	m.process.Kill()
	m.node = nil
}

// cutLink makes the link to the hub silent in both directions.
func (m *machine) cutLink() (restore func()) { return m.cutFrom(m.hub) }

func (m *machine) cutFrom(others ...*machine) (restore func()) {
	var undo []func()
	for _, other := range others {
		undo = append(undo, m.network.Block(m.name, other.name), m.network.Block(other.name, m.name))
	}
	return func() {
		for _, unblock := range undo {
			unblock()
		}
	}
}

func (m *machine) intercept(hook interceptor) { m.interceptor.Store(&hook) }

// wire is a connection to the hub.
type wire struct {
	net.Conn
	machine *machine
}

func (c *wire) Write(data []byte) (written int, err error) {
	isRequest := len(data) > 6 && int(binary.BigEndian.Uint32(data)) == len(data)-4
	if hook := c.machine.interceptor.Load(); hook != nil && isRequest && (*hook)(int16(binary.BigEndian.Uint16(data[4:])), data, c.Conn) {
		return len(data), nil
	}
	for written < len(data) && err == nil {
		slice := data[written:]
		if rate := c.machine.linkBytesPerSecond.Load(); rate > 0 {
			slice = slice[:min(len(slice), int(rate/2))]
			c.machine.wait(time.Duration(len(slice)) * time.Second / time.Duration(rate))
		}
		var count int
		count, err = c.Conn.Write(slice)
		written += count
	}
	return written, err
}

func (m *machine) report() Report { return m.uplink.Load().report() }

func (m *machine) awaitCaughtUp() time.Duration {
	m.Helper()
	return m.await(m.name+" has caught up", func() bool {
		r := m.report()
		return r.State == StateIdle && r.BacklogRecords == 0
	})
}

// awaitStop returns the stopped partition, once its uplink has nothing else to do.
func (m *machine) awaitStop(because string) Partition {
	m.Helper()
	m.await("a partition stops for "+because, func() bool {
		r := m.report()
		return r.State == StateIdle && r.StoppedPartitions > 0 && strings.Contains(r.Partitions[0].Error, because)
	})
	m.wait(5 * time.Second)
	return m.report().Partitions[0]
}

// wantEvents compares the kinds of the events, oldest first.
func (m *machine) wantEvents(want ...string) {
	m.Helper()
	var kinds []string
	for _, event := range m.report().Events {
		kinds = append([]string{event.Kind}, kinds...)
	}
	if fmt.Sprint(kinds) != fmt.Sprint(want) {
		m.Errorf("the events are %v, not %v", m.report().Events, want)
	}
}

// copyOf returns a copy of the data directory of a broker that has been shut down.
func copyOf(w *world, files *memfs.FS) *memfs.FS {
	copied := memfs.New()
	var walk func(path string)
	walk = func(path string) {
		entries, err := files.List(path)
		w.must(errors.Join(err, copied.MkdirAll(path)))
		for _, entry := range entries {
			if child := filepath.Join(path, entry.Name); entry.IsDir {
				walk(child)
			} else {
				data, err := vfs.ReadFile(files, child)
				w.must(errors.Join(err, vfs.WriteFile(copied, child, data)))
			}
		}
	}
	walk("data")
	return copied
}
