package link

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestWritesKeepToTheCapAndAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		capped := &Link{
			Dial:           func(context.Context, string, string) (net.Conn, error) { return near, nil },
			BytesPerSecond: func() int64 { return 10_000 },
		}
		conn, err := capped.connect(t.Context(), "tcp", "hub:9092", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		began := time.Now()
		if _, err := conn.Write(make([]byte, 50_000)); err != nil {
			t.Fatal(err)
		}
		if took := time.Since(began); took != 5*time.Second-burstTime || capped.SentBytes() != 50_000 {
			t.Errorf("%d bytes took %v", capped.SentBytes(), took)
		}
	})
}

// silentBroker never answers.
type silentBroker struct{}

func (silentBroker) Request(ctx context.Context, _ kmsg.Request) (kmsg.Response, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestOnlyATimeoutCountsAsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		request := kmsg.NewPtrMetadataRequest()
		if _, err := Request[*kmsg.MetadataResponse](t.Context(), time.Minute, silentBroker{}, request); !errors.Is(err, ErrStalled) {
			t.Errorf("after the timeout: %v", err)
		}
		stopped, stop := context.WithCancel(t.Context())
		stop()
		if _, err := Request[*kmsg.MetadataResponse](stopped, time.Minute, silentBroker{}, request); !errors.Is(err, context.Canceled) {
			t.Errorf("at a shutdown: %v", err)
		}
	})
}
