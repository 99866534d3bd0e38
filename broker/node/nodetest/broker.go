// Package nodetest runs real brokers for the tests of Minnow's own packages, and
// talks to them request by request. Users' tests have package minnowtest.
//
// What it starts is closed with its test. Unless a function returns an error it
// ends the test on one, so call it on the test's goroutine.
package nodetest

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/quorum"
)

// Broker is a broker on a free port that is closed with its test.
type Broker struct {
	*node.Node
	T testing.TB
	// Values and Options are what the next start uses, apart from the settings and the logger in Options.
	Values  map[string]string
	Options node.Options
	Log     LogBuffer
}

// Start starts a broker on a real disk. Each of settings is a key and its value.
func Start(t testing.TB, settings ...string) *Broker {
	t.Helper()
	return StartOn(t, nil, append([]string{"log.dirs", t.TempDir()}, settings...)...)
}

// StartOn starts a broker on a disk, or with nil where its settings say.
func StartOn(t testing.TB, disk *node.Disk, settings ...string) *Broker {
	t.Helper()
	b := &Broker{T: t, Values: SettingsOf(settings...), Options: node.Options{Disk: disk}}
	b.Start()
	return b
}

// InMemory returns a simulated disk, on which the data directory is "data".
func InMemory(files vfs.FS, store quorum.Store) *node.Disk {
	return &node.Disk{Files: files, Path: "data", Metadata: store}
}

// SettingsOf returns keys and their values as a map, with a listener on a free port unless they name another.
func SettingsOf(pairs ...string) map[string]string {
	settings := map[string]string{"listeners": "PLAINTEXT://127.0.0.1:0"}
	for i := 0; i < len(pairs); i += 2 {
		settings[pairs[i]] = pairs[i+1]
	}
	return settings
}

// Start starts a broker that is new, or was closed.
func (b *Broker) Start() {
	b.T.Helper()
	if err := b.TryStart(); err != nil {
		b.T.Fatal(err)
	}
}

// TryStart is Start for a start that may fail, or runs on another goroutine.
func (b *Broker) TryStart() error {
	ctx, cancel := context.WithTimeout(b.T.Context(), Timeout)
	defer cancel()
	options := b.Options
	options.Logger = slog.New(slog.NewTextHandler(&b.Log, nil))
	started, err := StartNode(ctx, b.Values, options)
	if err != nil {
		return err
	}
	b.Node = started
	b.T.Cleanup(func() {
		_ = started.Close()
		if b.T.Failed() {
			b.T.Log(b.Log.String())
		}
	})
	return nil
}

// StartNode starts a node that the caller closes.
func StartNode(ctx context.Context, settings map[string]string, options node.Options) (_ *node.Node, err error) {
	if options.Settings, err = config.Resolve(config.Layer{Values: settings}); err != nil {
		return nil, err
	}
	return node.Start(ctx, options)
}

// Restart closes the broker and starts it again, on the same port and data.
func (b *Broker) Restart() {
	b.T.Helper()
	if err := b.Close(); err != nil {
		b.T.Fatal(err)
	}
	b.Values = maps.Clone(b.Values)
	b.Values["minnow.listen"] = b.Addr()
	b.Start()
}

// Client returns a franz-go client that is closed with the test.
func (b *Broker) Client(options ...kgo.Opt) *kgo.Client {
	b.T.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(b.Addr()),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	}, options...)...)
	if err != nil {
		b.T.Fatal(err)
	}
	b.T.Cleanup(client.Close)
	return client
}

// Consume returns the next count records of a client.
func Consume(t testing.TB, client *kgo.Client, count int) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	defer cancel()
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollRecords(ctx, count-len(records))
		fetches.EachError(func(_ string, _ int32, err error) {
			// A group member reports heartbeats that failed during a restart, and carries on.
			if dial, ok := errors.AsType[*net.OpError](err); !ok || dial.Op != "dial" {
				t.Fatalf("after %d of %d records: %v", len(records), count, err)
			}
		})
		records = append(records, fetches.Records()...)
	}
	return records
}
