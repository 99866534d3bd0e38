package node_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/simnet"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

// The times are those of synctest's clock. The connections are pipes, which buffer nothing.
func TestAClientThatKeepsMemoryFromOthersIsClosed(t *testing.T) {
	const partitions = 5000
	parked := nodetest.FetchRequest("wide", make([]int64, partitions)...)
	parked.MaxWaitMillis = 3_600_000
	everything := &kmsg.MetadataRequest{Version: 12}
	for name, test := range map[string]struct{ holder, waiter kmsg.Request }{
		"an unread response before Metadata":  {everything, everything},
		"an unread response before a listing": {everything, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 2000}},
		"a parked request":                    {parked, nodetest.FetchRequest("wide", make([]int64, 1000)...)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				process, log := simnet.NewNetwork(0).Start("machine"), &nodetest.LogBuffer{}
				b, err := nodetest.StartNode(t.Context(),
					nodetest.SettingsOf("listeners", "PLAINTEXT://machine:9092", "minnow.topics", "wide:5000,b:5000,c:5000,t", "minnow.request.memory.bytes", "1048576"),
					node.Options{
						Listen: process.Listen, Dial: process.Dial, Logger: slog.New(slog.NewTextHandler(log, nil)),
						Disk: nodetest.InMemory(memfs.New(), quorum.NewMemory()),
					})
				if err != nil {
					t.Fatal(err)
				}
				defer b.Close()
				connect := func() *nodetest.Wire {
					pipe, err := b.DialAs(t.Context(), b.InternalAddr(), "User:ANONYMOUS", "127.0.0.1")
					if err != nil {
						t.Fatal(err)
					}
					return &nodetest.Wire{Conn: pipe, T: t}
				}
				holder, other, began := connect(), connect(), time.Now()
				holder.Send(test.holder)
				synctest.Wait()

				nodetest.WantCode(t, other.Produce("t", 0, nodetest.BatchOf(batch.Plain(), "a")).ErrorCode, errcode.None)
				nodetest.WantCode(t, other.Fetch(nodetest.FetchRequest("t", 0))[0].ErrorCode, errcode.None)
				nodetest.Ask[*kmsg.MetadataResponse](other, nodetest.MetadataRequest(12, "t"))
				if waited := time.Since(began); waited != 0 {
					t.Errorf("small requests waited for %v", waited)
				}
				for range 2 {
					nodetest.Ask[kmsg.Response](other, test.waiter)
					if waited := time.Since(began); waited != budget.Response.Timeout() {
						t.Errorf("large requests have waited for %v", waited)
					}
				}
				holder.WantClosed()
				if synctest.Wait(); strings.Count(log.String(), "other clients were waiting for the memory") != 1 {
					t.Errorf("the log says %s", log)
				}
			})
		})
	}
}
