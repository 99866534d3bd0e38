//go:build synctests

package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/simnet"
)

const (
	// healTimeout is the fake time within which a healed cluster must do what it is asked.
	healTimeout = 90 * time.Second
	// founders are the voters at the start. One more node joins through them.
	founders = 3
	nodes    = founders + 1

	clientPort     = 9092
	controllerPort = 9093
)

// world is one seed's cluster and clients.
type world struct {
	seed     uint64
	began    time.Time
	network  *simnet.Network
	machines []*machine
	// clientMachines names the machines of the clients, for partitions to cut off.
	clientMachines []string
	processes      sync.WaitGroup
	admin          *kgo.Client
	history        history.History
	shares         shareHistory
	health         *healthMonitor
	// served has the batches that were served, for each partition with an observer.
	served map[string]*servedBatches
	// abortedValues holds what aborted transactions have written to the table.
	abortedValues sync.Map
	// openTransactions offers the moments at which a transaction of the old protocol is about
	// to end. Whoever takes one closes the channel when the producer may go on.
	openTransactions chan chan struct{}
	// copierOptions are for the client that writes where it must not.
	copierOptions []kgo.Opt
	// scratchDirectory returns a new directory on the real disk.
	scratchDirectory func() string
	// mayReportDamage is set by the first fault that harms synced data.
	mayReportDamage atomic.Bool
	// isQuiet slows the clients down, which keeps minutes of fake time cheap.
	isQuiet atomic.Bool

	clusterID string
	eventsID  [16]byte
	// topics and nonVoters are as they were when the cluster was last found healthy.
	topics    []kmsg.MetadataResponseTopic
	nonVoters []*machine
	// ctx ends at the first failure.
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	events   []string
	failures []string
	tally    tally
}

// tally counts what happened, by name.
type tally map[string]int

func newWorld(seed uint64, scratchDirectory func() string) *world {
	w := &world{
		seed: seed, began: time.Now(), tally: tally{}, scratchDirectory: scratchDirectory,
		served: make(map[string]*servedBatches), openTransactions: make(chan chan struct{}),
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.network = simnet.NewNetwork(time.Duration(1+seed%4) * time.Millisecond)
	for id := range int32(nodes) {
		host := fmt.Sprint("node", id+1)
		m := &machine{world: w, id: id + 1, host: host, advertised: host}
		m.wipe()
		w.machines = append(w.machines, m)
	}
	client, err := admin.New(w.clientOptions(w.network.Start("health"))...)
	if err != nil {
		panic(err) // The options are constants.
	}
	w.health = &healthMonitor{world: w, client: client}
	w.copierOptions = w.clientMachine("copier", true)
	return w
}

// random returns the seed's source of randomness for one purpose.
func (w *world) random(purpose string) *rand.Rand {
	var key [32]byte
	copy(key[:], fmt.Sprint(w.seed, " ", purpose))
	return rand.New(rand.NewChaCha8(key))
}

// isDurable is false for the seeds that run under --durability os.
func (w *world) isDurable() bool { return w.random("durability").IntN(4) > 0 }

// isGrown is true for the seeds whose cluster began as a lone node, which the others joined.
func (w *world) isGrown() bool { return w.random("founding").IntN(4) == 0 }

// settings leave failure detection as it is by default. They make everything else
// small and frequent.
func (w *world) settings(m *machine) map[string]string {
	settings := map[string]string{
		"node.id":                   fmt.Sprint(m.id),
		"log.dirs":                  dataDirectory,
		"listeners":                 fmt.Sprintf("PLAINTEXT://%s:%d,CONTROLLER://%[1]s:%[3]d", m.advertised, clientPort, controllerPort),
		"controller.listener.names": "CONTROLLER",
		"minnow.profile":            "kafka",

		"min.insync.replicas":                     "2",
		"offsets.topic.num.partitions":            "2",
		"transaction.state.log.num.partitions":    "2",
		"group.initial.rebalance.delay.ms":        "0",
		"replica.lag.time.max.ms":                 "4000",
		"leader.imbalance.check.interval.seconds": "7",
		"log.flush.offset.checkpoint.interval.ms": "3000",
		"log.cleaner.backoff.ms":                  "2000",
		"log.retention.check.interval.ms":         "2000",
		"minnow.scrub.interval.ms":                oneOf(w.random("scrub"), "5000", "15000"),
		"minnow.quarantine.enable":                oneOf(w.random("quarantine"), "true", "false"),

		"share.coordinator.state.topic.num.partitions": "2",
		"group.share.min.record.lock.duration.ms":      "1000",
		"group.share.max.delivery.count.limit":         "25",
	}
	for _, protocol := range []string{"consumer", "share"} {
		for key, value := range map[string]string{"session.timeout.ms": "6000", "heartbeat.interval.ms": "1000"} {
			settings["group."+protocol+"."+key], settings["group."+protocol+".min."+key] = value, value
		}
	}
	if !w.isDurable() {
		settings["minnow.durability"] = "os"
	}
	maps.Copy(settings, w.quorumSettings(m))
	return settings
}

func (w *world) quorumSettings(m *machine) map[string]string {
	var addresses, voters []string
	for founder := 1; founder <= founders; founder++ {
		address := fmt.Sprintf("node%d:%d", founder, controllerPort)
		addresses, voters = append(addresses, address), append(voters, fmt.Sprint(founder, "@", address))
	}
	switch {
	case m.id > founders || m.knowsPeers:
		return map[string]string{"controller.quorum.bootstrap.servers": strings.Join(addresses, ",")}
	case !w.isGrown():
		return map[string]string{"controller.quorum.voters": strings.Join(voters, ",")}
	case m.id == 1:
		return nil
	default:
		return map[string]string{"controller.quorum.bootstrap.servers": addresses[0], "controller.quorum.auto.join.enable": "true"}
	}
}

// clientMachine returns the options of the clients on a machine of their own.
// Without late, a request is never delivered after its connection was closed.
func (w *world) clientMachine(name string, late bool) []kgo.Opt {
	process := w.network.Start(name)
	process.DropsOnClose = !late
	w.clientMachines = append(w.clientMachines, name)
	return w.clientOptions(process)
}

// clientOptions are for a client that, like librdkafka, does not check the CRCs of what it fetches.
func (w *world) clientOptions(process *simnet.Process) []kgo.Opt {
	var seeds []string
	for _, m := range w.machines {
		seeds = append(seeds, fmt.Sprint(m.name(), ":", clientPort))
	}
	return []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return process.Dial(ctx, network, address)
		}),
		kgo.RequestTimeoutOverhead(time.Second),
		kgo.MetadataMinAge(200 * time.Millisecond),
		kgo.MetadataMaxAge(5 * time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 150 * time.Millisecond }),
		kgo.DisableClientMetrics(),
		kgo.DisableFetchCRCValidation(),
		// Otherwise a broker that stops before its first answer is taken to want SASL.
		kgo.AlwaysRetryEOF(),
	}
}

func newClient(options []kgo.Opt, more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options[:len(options):len(options)], more...)...)
	if err != nil {
		panic(err) // The options are constants.
	}
	return client
}

// note adds a line to the event log that a failure prints.
func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, fmt.Sprintf("%8.3f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) eventLog() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.events, "\n")
}

func (w *world) count(what string, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tally[what] += n
}

func (w *world) counted(what string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tally[what]
}

func (w *world) fail(format string, args ...any) {
	w.note("FAILURE: "+format, args...)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
	w.cancel()
}

// pause lets fake time pass, and reports whether ctx still lives.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// eventually repeats attempt until it succeeds, and fails the seed if that takes too long.
func (w *world) eventually(what string, attempt func(context.Context) error) bool {
	for deadline := time.Now().Add(healTimeout); w.ctx.Err() == nil; pause(w.ctx, 250*time.Millisecond) {
		ctx, cancel := context.WithTimeout(w.ctx, 10*time.Second)
		err := attempt(ctx)
		cancel()
		if err == nil {
			return true
		}
		if time.Now().After(deadline) {
			w.fail("gave up waiting until %s: %v", what, err)
		}
	}
	return false
}

// recorder is the slog.Handler that adds a broker's log lines to the event log.
type recorder struct {
	world  *world
	node   int32
	source string
	// muted is closed once the process is dead.
	muted chan struct{}
}

func (r *recorder) Enabled(context.Context, slog.Level) bool { return !isClosed(r.muted) }

func (r *recorder) Handle(_ context.Context, record slog.Record) error {
	if record.Message == takeoverMessage {
		r.world.shares.noteTakeover(r.node, record)
	} else if record.Level < slog.LevelInfo || strings.HasPrefix(record.Message, "the clock shows a time before") {
		return nil
	}
	line := record.Message
	record.Attrs(func(attribute slog.Attr) bool {
		line += " " + attribute.String()
		return true
	})
	r.world.note("%s: %s", r.source, line)
	for words, what := range map[string]string{
		"truncating a replica":                   "truncations",
		"cutting off a write":                    "torn tails",
		"repaired a replica from other replicas": "repaired replicas",
	} {
		if strings.Contains(record.Message, words) {
			r.world.count(what, 1)
		}
	}
	// Every fault here spares what was synced, unless it says otherwise.
	if strings.Contains(line, "stored data is damaged") && !strings.Contains(line, "rebuilding an index") && !r.world.mayReportDamage.Load() {
		r.world.fail("%s reports damage: %s", r.source, line)
	}
	return nil
}

func (r *recorder) WithGroup(string) slog.Handler { return r }

func (r *recorder) WithAttrs(attributes []slog.Attr) slog.Handler {
	return &recorder{world: r.world, node: r.node, source: fmt.Sprint(r.source, attributes), muted: r.muted}
}
