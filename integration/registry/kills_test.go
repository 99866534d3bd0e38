package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// acknowledged is the ids that clients were given.
type acknowledged struct {
	mu     sync.Mutex
	idOf   map[string]int32
	nameOf map[int32]string
	// count is the number of successful registrations, including repeats.
	count atomic.Int64
}

func (a *acknowledged) note(name string, id int32) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if other, found := a.idOf[name]; found && other != id {
		return fmt.Errorf("the schema %s got the ids %d and %d", name, other, id)
	}
	if other, found := a.nameOf[id]; found && other != name {
		return fmt.Errorf("the id %d went to the schemas %s and %s", id, other, name)
	}
	a.idOf[name], a.nameOf[id] = id, name
	a.count.Add(1)
	return nil
}

// registerAndRead registers a schema through one node and reads it through another. A node that is down or has no leader is no error.
func (a *acknowledged) registerAndRead(ctx context.Context, client *http.Client, urls []string, subject, name string) error {
	status, reply, err := send(ctx, client, "POST", urls[rand.IntN(len(urls))]+"/subjects/"+subject+"/versions", registration(name))
	if err != nil || status >= 500 {
		return nil
	}
	var registered struct{ ID int32 }
	if status != http.StatusOK || json.Unmarshal([]byte(reply), &registered) != nil {
		return fmt.Errorf("registering %s gives %d %s", name, status, reply)
	}
	status, reply, err = send(ctx, client, "GET", fmt.Sprint(urls[rand.IntN(len(urls))], "/schemas/ids/", registered.ID), "")
	if err == nil && status < 500 && !strings.Contains(reply, `\"`+name+`\"`) {
		return fmt.Errorf("the id %d was acknowledged for %s, and then gives %d %s", registered.ID, name, status, reply)
	}
	return a.note(name, registered.ID)
}

func TestFiftyClientsThroughThreeNodesWithKillsGetOneIDForEachSchema(t *testing.T) {
	const clients, topic = 50, "__minnow_schemas"
	cluster := harness.StartMinnowCluster(t, 3, harness.Properties{"minnow.schema.registry": "127.0.0.1:0"})
	var urls atomic.Pointer[[]string]
	findURLs := func() {
		var found []string
		for _, node := range cluster.Nodes {
			_, address, _ := strings.Cut(node.AwaitLine("ready "), " schema-registry=")
			found = append(found, "http://"+address)
		}
		urls.Store(&found)
	}
	findURLs()

	given := &acknowledged{idOf: make(map[string]int32), nameOf: make(map[int32]string)}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	defer client.CloseIdleConnections()
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i := range clients {
		running.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
				// About ten clients at a time race to register one schema, under two subjects.
				name := fmt.Sprint("R", given.count.Load()/10+rand.Int64N(5))
				if err := given.registerAndRead(ctx, client, *urls.Load(), fmt.Sprint(name, "-", i%2), name); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	awaitProgress := func() {
		goal := given.count.Load() + 4*clients
		harness.Eventually(t, func() error {
			if count := given.count.Load(); count < goal && !t.Failed() {
				return fmt.Errorf("%d of %d registrations are done", count, goal)
			}
			return nil
		})
	}

	// The registry's leader dies twice and then a follower does. Last, all die at once.
	for round := range harness.Size(3, 30) {
		awaitProgress()
		cluster.AwaitHealthy()
		id := cluster.Nodes[0].Leaders(topic)[0]
		if round%3 == 2 {
			id = id%3 + 1
		}
		cluster.Node(id).Kill()
		awaitProgress()
		cluster.Node(id).Restart()
		findURLs()
	}
	cluster.Restart()
	findURLs()
	awaitProgress()
	stop()
	running.Wait()

	for _, url := range *urls.Load() {
		checkStored(t, url, given)
	}
	t.Logf("%d registrations of %d schemas", given.count.Load(), len(given.idOf))
}

// checkStored holds all that a node lists to what the clients were told.
func checkStored(t *testing.T, url string, given *acknowledged) {
	t.Helper()
	var stored []struct {
		Subject     string
		ID, Version int32
	}
	_, reply, err := send(harness.Context(t), http.DefaultClient, "GET", url+"/schemas", "")
	harness.Must(t, err)
	harness.Must(t, json.Unmarshal([]byte(reply), &stored))
	isStored := make(map[string]bool)
	for _, version := range stored {
		name, _, _ := strings.Cut(version.Subject, "-")
		isStored[name] = true
		harness.Must(t, given.note(name, version.ID))
		if version.Version != 1 {
			t.Errorf("%s has one schema in several versions", version.Subject)
		}
	}
	if len(isStored) != len(given.idOf) {
		t.Errorf("%s has %d of %d schemas", url, len(isStored), len(given.idOf))
	}
}
