package controller

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata/quorum"
)

// The supervisor may act on a status from just before the election, when a
// request has already started the controller.
func TestStaleNotLeadingStatusDoesNotStopTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings, err := config.Resolve()
		if err != nil {
			t.Fatal(err)
		}
		node, err := Start(t.Context(), Options{Settings: settings, RaftID: 1, Store: quorum.NewMemory()})
		if err != nil {
			t.Fatal(err)
		}
		defer node.Close()
		node.resign(false)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, _, err := node.AllocateProducerIDs(ctx); err != nil {
			t.Fatal(err)
		}
	})
}
