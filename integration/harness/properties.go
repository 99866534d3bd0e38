package harness

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Test ports lie below the range from which systems pick the source ports of outgoing connections. Otherwise a
// reconnecting client could take a broker's port while the broker is down.
const (
	firstPort = 20000
	portCount = 12000
)

// FreeAddress returns a loopback address whose port no other test uses until this one ends.
func FreeAddress(t T) string {
	t.Helper()
	for range portCount {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		// Holding the UDP port of the same number is how tests in different processes keep out of each other's way.
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", address); err == nil {
			Must(t, listener.Close())
			return address
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+portCount-1)
	return ""
}

// Properties is the content of a Java properties file.
type Properties map[string]string

// SingleNode returns properties that Minnow and Kafka both take: one node with free ports and a new data directory,
// changed by each of overrides in turn.
func SingleNode(t T, overrides ...Properties) Properties {
	t.Helper()
	client, controller := FreeAddress(t), FreeAddress(t)
	properties := Properties{
		"process.roles":                  "broker,controller",
		"node.id":                        "1",
		"controller.quorum.voters":       "1@" + controller,
		"controller.listener.names":      "CONTROLLER",
		"listeners":                      "PLAINTEXT://" + client + ",CONTROLLER://" + controller,
		"advertised.listeners":           "PLAINTEXT://" + client,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"log.dirs":                       filepath.Join(t.TempDir(), "data"),

		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
	for _, override := range overrides {
		maps.Copy(properties, override)
	}
	return properties
}

// AddListener adds a listener with a security protocol to SingleNode's properties, and returns its advertised address.
// That has a host name, since Kerberos names a service by one.
func (p Properties) AddListener(t T, name, protocol string) string {
	t.Helper()
	address := FreeAddress(t)
	advertised := strings.Replace(address, "127.0.0.1", "localhost", 1)
	p["listeners"] += "," + name + "://" + address
	p["advertised.listeners"] += "," + name + "://" + advertised
	p["listener.security.protocol.map"] += "," + name + ":" + protocol
	return advertised
}

// File writes the properties to a new file and returns its path.
func (p Properties) File(t T) string {
	t.Helper()
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(p[key], `\`, `\\`))
	}
	path := filepath.Join(t.TempDir(), "test.properties")
	Must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

// broker returns the broker that the properties describe, not yet started. Its address is that of the first listener.
func (p Properties) broker(t T) *Broker {
	t.Helper()
	id, err := strconv.ParseInt(cmp.Or(p["node.id"], "1"), 10, 32)
	Must(t, err)
	first, _, _ := strings.Cut(p["listeners"], ",")
	_, address, _ := strings.Cut(first, "://")
	return &Broker{ID: int32(id), DataDir: p["log.dirs"], Endpoint: Endpoint{Address: address, Replicas: 1}}
}

// controllerAddress returns the address of the listener that SingleNode names CONTROLLER.
func (p Properties) controllerAddress() string {
	_, address, _ := strings.Cut(p["listeners"], "CONTROLLER://")
	address, _, _ = strings.Cut(address, ",")
	return address
}
