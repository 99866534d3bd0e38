// Package broker runs a Minnow broker inside a Go program.
//
//	b, err := broker.Start(ctx, broker.Config{Settings: map[string]string{
//		"minnow.listen":    "localhost:0",
//		"minnow.ephemeral": "true",
//	}})
//	if err != nil {
//		return err
//	}
//	defer b.Close()
//	// Point any Kafka client at b.Addr().
//
// Brokers share no state, so a process can run as many as it likes.
package broker

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
)

// Config describes a broker. The zero value is one on localhost:9092 that keeps
// its data in ./minnow-data.
type Config struct {
	// Settings holds keys of Kafka's server.properties, and Minnow's own, which
	// begin with "minnow.". An unknown key or a bad value is an error.
	Settings map[string]string
	// Logger takes the broker's log. Nil discards it.
	Logger *slog.Logger
	// Listen, if set, opens each listener instead of the operating system's network.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	// Dial, if set, connects to other nodes instead of the operating system's network. A lone broker
	// never dials, not even itself.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct{ node *node.Node }

// Start starts a broker, and returns when a client's first request would
// succeed. In a cluster that takes a majority of the voters, so start them at the
// same time. The context bounds the start-up, not the broker's life.
func Start(ctx context.Context, c Config) (*Broker, error) {
	settings, err := config.Resolve(config.Layer{Values: c.Settings})
	if err != nil {
		return nil, err
	}
	if _, _, isOn := settings.HTTPAddress(); isOn && config.HTTP.IsSet(settings) {
		return nil, fmt.Errorf("%s must be off: only the minnow command serves HTTP", config.HTTP)
	}
	if _, _, isOn := settings.SchemaRegistryAddress(); isOn {
		return nil, fmt.Errorf("%s must be off: only the minnow command serves the schema registry", config.SchemaRegistry)
	}
	if config.TestControls.Get(settings) {
		return nil, fmt.Errorf("%s must be off: in Go, package minnowtest has the controls", config.TestControls)
	}
	if settings.HasUplink() {
		return nil, fmt.Errorf("%s must be empty: only the minnow command has an uplink", config.UplinkBootstrapServers)
	}
	started, err := node.Start(ctx, node.Options{Settings: settings, Logger: c.Logger, Listen: c.Listen, Dial: c.Dial})
	if err != nil {
		return nil, err
	}
	return &Broker{started}, nil
}

// Addr returns the HOST:PORT of the broker's first listener for clients, to give
// them as their bootstrap server.
func (b *Broker) Addr() string { return b.node.Addr() }

// Addrs returns the HOST:PORT of each listener for clients, in the order of the
// listeners setting.
func (b *Broker) Addrs() []string { return b.node.Addrs() }

// Done is closed when the broker has stopped: after Close, or by itself because it can no longer write
// its metadata. Close then returns the cause.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Close hands the broker's partitions to other brokers, if there are any, makes
// everything it has appended durable, and returns when none of its goroutines is
// left. It may be called more than once.
func (b *Broker) Close() error { return b.node.Close() }
