package peer

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

// restarts returns the images after two registrations of broker 2.
func restarts(t *testing.T) (images [2]*metadata.Image) {
	t.Helper()
	settings, err := config.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	node, err := controller.Start(t.Context(), controller.Options{Settings: settings, RaftID: 1, Store: quorum.NewMemory()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = node.Close() }()
	broker := metadata.Broker{ID: 2, Endpoints: []metadata.Endpoint{{Listener: "PEERS", Host: "two", Port: 9092}}}
	for _, registered := range []metadata.Broker{{ID: 1}, broker, broker} {
		if _, err := node.Register(t.Context(), registered, controller.LastRun{}); err != nil {
			t.Fatal(err)
		}
		images[0], images[1] = images[1], node.Image()
	}
	return images
}

// greeter is a broker that answers a greeting with a code, and nothing after it.
func greeter(code int16) Dial {
	return func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			_, _ = far.Read(make([]byte, 1024))
			versions := kmsg.ApiVersionsResponse{Version: 5, ErrorCode: code, ApiKeys: []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.Fetch.Int16()}}}
			frame := versions.AppendTo([]byte{7: 1})
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
			_, _ = far.Write(frame)
			_, _ = io.Copy(io.Discard, far)
		}()
		return near, nil
	}
}

func TestRequestEndsWithTheRegistrationOfItsBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		images, pool := restarts(t), NewPool(1, "PEERS", greeter(errcode.None))
		defer pool.Close()
		pool.Update(images[0])
		outcome := make(chan error, 1)
		go func() {
			_, err := pool.Do(t.Context(), 2, kmsg.NewPtrFetchRequest())
			outcome <- err
		}()
		synctest.Wait()
		pool.Update(images[0])
		if synctest.Wait(); len(outcome) > 0 {
			t.Fatal("the request ended early:", <-outcome)
		}
		pool.Update(images[1])
		if err := <-outcome; err == nil {
			t.Fatal("a request without an answer succeeded")
		}
		if _, err := pool.Connect(t.Context(), 2); err != nil {
			t.Fatal("the new registration cannot be reached:", err)
		}
	})
}

func TestAnotherBrokerAtTheAddressIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(1, "PEERS", greeter(errcode.RebootstrapRequired))
		defer pool.Close()
		pool.Update(restarts(t)[0])
		if _, err := pool.Connect(t.Context(), 2); err == nil || !strings.Contains(err.Error(), "two:9092 is not broker 2") {
			t.Fatal("got", err)
		}
	})
}

func TestClosedConnectionIsReset(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	near, err := ResetOnClose(new(net.Dialer).DialContext)(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = far.Close() }()
	_ = near.Close()
	if _, err := io.ReadAll(far); err == nil {
		t.Fatal("the connection ended in the ordinary way, which first delivers all that was written")
	}
}
