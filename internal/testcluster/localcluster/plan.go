package localcluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/internal/config"
)

// maxBrokers is the size of the largest cluster. Each broker is a voter, and
// has connections to every other.
const maxBrokers = 15

const controllerHost = "127.0.0.1"

// Plan is a validated description of a cluster.
type Plan struct {
	count    int
	settings *config.Settings
	// first is broker 1's listener for clients.
	first config.Listener
}

// NewPlan describes count brokers with the given settings. Each gets its own id, the next
// port and a subdirectory of the data directory. If count is 1, the settings are used
// unchanged.
func NewPlan(count int, settings *config.Settings) (Plan, error) {
	if count < 1 || count > maxBrokers {
		return Plan{}, fmt.Errorf("one process runs from 1 to %d brokers, not %d", maxBrokers, count)
	}
	if settings.HasTestControls() && (settings.HasPeers() || !settings.IsBroker()) {
		return Plan{}, fmt.Errorf("%s needs the whole cluster in one process: remove the quorum's settings, and pass --brokers", config.TestControls)
	}
	if count == 1 {
		return Plan{count: 1, settings: settings}, nil
	}
	forClients := slices.DeleteFunc(settings.Listeners(), func(l config.Listener) bool { return l.Controller })
	switch {
	case settings.HasPeers() || !settings.IsBroker() || settings.NodeID() != 1:
		return Plan{}, fmt.Errorf("the brokers of one process are a cluster of their own, with ids from 1: remove %s, %s and the quorum's settings",
			config.NodeID, config.ProcessRoles)
	case len(forClients) > 1:
		return Plan{}, fmt.Errorf("the brokers of one process take consecutive ports, so they can have one listener for clients, not %d", len(forClients))
	}
	first := forClients[0]
	if port := max(first.Port, first.AdvertisedPort); port+count-1 > math.MaxUint16 {
		return Plan{}, fmt.Errorf("there are not %d ports from %d on", count, port)
	}
	return Plan{count, settings, first}, nil
}

// subdirectory has the count in its name because a cluster's voters are in its
// data, so it can only be started again at the same size.
func (p Plan) subdirectory(id int) string { return fmt.Sprintf("broker-%d-of-%d", id, p.count) }

// checkDataDir refuses a directory that holds anything but this cluster. If the directory
// cannot be read, the brokers report that when they start.
func (p Plan) checkDataDir() error {
	if p.count == 1 || config.Ephemeral.Get(p.settings) {
		return nil
	}
	expected := []string{"lost+found"}
	for id := 1; id <= p.count; id++ {
		expected = append(expected, p.subdirectory(id))
	}
	entries, _ := os.ReadDir(p.settings.DataDir())
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && !slices.Contains(expected, name) {
			return fmt.Errorf("the data directory %q holds %q, which is not part of a cluster of %d brokers: pass another --data-dir",
				p.settings.DataDir(), name, p.count)
		}
	}
	return nil
}

// createMembers creates the cluster's members. With several brokers it opens their ports first,
// because each must know the others' ports, and a port in use must fail before any data is
// touched.
func (c *Cluster) createMembers(ctx context.Context) (err error) {
	p := c.plan
	if p.count == 1 {
		c.members = []*member{{id: p.settings.NodeID(), settings: p.settings}}
		return nil
	}
	open := func(m *member, host string, number int) {
		if err != nil {
			return
		}
		if listener, cause := c.options.Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(number))); cause != nil {
			err = network.ExplainListenError(host, number, cause)
		} else {
			m.ports = append(m.ports, &port{bound: listener.Addr(), waiting: listener})
		}
	}
	// The fixed ports come first, so that no free port is picked among them.
	for index := range p.count {
		m := &member{id: int32(index + 1)}
		c.members = append(c.members, m)
		open(m, p.first.Host, nthPort(p.first.Port, m.id))
	}
	for _, m := range c.members {
		open(m, controllerHost, 0)
	}
	if err != nil {
		return err
	}
	for _, m := range c.members {
		if m.settings, err = config.Resolve(config.Layer{Values: p.settingsOf(m, c.members)}); err != nil {
			return c.withBrokerID(m, err)
		}
		advertised := m.settings.Listeners()[0]
		c.links.owners[net.JoinHostPort(advertised.AdvertisedHost, strconv.Itoa(advertised.AdvertisedPort))] = m.id
		c.links.owners[m.controllerAddress()] = m.id
	}
	return nil
}

func (m *member) clientPort() int           { return network.Port(m.ports[0].bound) }
func (m *member) controllerAddress() string { return m.ports[1].bound.String() }

func nthPort(first int, id int32) int {
	if first == 0 {
		return 0
	}
	return first + int(id) - 1
}

func (p Plan) settingsOf(m *member, all []*member) map[string]string {
	controller := config.ControllerListenerNames.Get(p.settings)[0]
	forClients := func(host string, port int) string {
		return p.first.Name + "://" + net.JoinHostPort(host, strconv.Itoa(port))
	}
	var voters []string
	for _, voter := range all {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.id, voter.controllerAddress()))
	}

	settings := p.settings.Static()
	for _, replaced := range []string{
		string(config.BrokerID), string(config.Listen), string(config.Advertise), string(config.LogDir), string(config.LogDirs),
		string(config.ControllerQuorumBootstrapServers),
	} {
		delete(settings, replaced)
	}
	maps.Copy(settings, map[string]string{
		string(config.NodeID): strconv.Itoa(int(m.id)),
		// Keep the single broker's default profile. A node with peers would default to kafka.
		string(config.Profile):                config.Profile.Get(p.settings),
		string(config.Listeners):              forClients(p.first.Host, m.clientPort()) + "," + controller + "://" + m.controllerAddress(),
		string(config.AdvertisedListeners):    forClients(p.first.AdvertisedHost, cmp.Or(nthPort(p.first.AdvertisedPort, m.id), m.clientPort())),
		string(config.ControllerQuorumVoters): strings.Join(voters, ","),
	})
	// The disk budget and the memory limit are for all the brokers together, so divide them.
	for key, least := range map[config.Int64]int64{config.DiskBudget: 0, config.MemoryLimit: config.MinMemoryLimit} {
		if whole := key.Get(p.settings); whole > 0 {
			settings[string(key)] = strconv.FormatInt(max(whole/int64(len(all)), least), 10)
		}
	}
	// The brokers stop together, so none would be left to take over.
	if _, chosen := settings[string(config.ControlledShutdownEnable)]; !chosen {
		settings[string(config.ControlledShutdownEnable)] = "false"
	}
	if !config.Ephemeral.Get(p.settings) {
		settings[string(config.LogDirs)] = filepath.Join(p.settings.DataDir(), p.subdirectory(int(m.id)))
	}
	return settings
}
