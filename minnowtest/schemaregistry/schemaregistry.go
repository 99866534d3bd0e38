// Package schemaregistry gives a Go test a Kafka cluster with a schema registry.
//
//	func TestBilling(t *testing.T) {
//		kafka := schemaregistry.Start(t, minnowtest.WithTopic("orders", 3))
//		go billing.Run(t.Context(), kafka.Addrs(), kafka.URL())
//		...
//	}
//
// The registry has Confluent's REST API, and topics may ask for schema validation. It is a package
// of its own so that other tests do not build the libraries for Avro, Protobuf and JSON Schema.
package schemaregistry

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
	"github.com/minnow/minnow/minnowtest"
)

// Cluster is a [minnowtest.Cluster] with a schema registry, which Reset empties.
type Cluster struct {
	*minnowtest.Cluster
	url    string
	client *http.Client
}

// Start is [minnowtest.Start] with a schema registry. The registry asks for no login, whatever the brokers do.
func Start(t minnowtest.TB, options ...minnowtest.Option) *Cluster {
	t.Helper()
	c := new(Cluster)
	serve := func(brokers *localcluster.Cluster, socket net.Listener) {
		limits := service.LimitsOf(brokers.Settings())
		server := &http.Server{Handler: registry.Handler{Backend: backend{brokers}, Limits: limits}, ReadHeaderTimeout: time.Minute}
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			_ = server.Serve(socket) // It ends with Close.
		}()
		t.Cleanup(func() {
			_ = server.Close()
			<-stopped
		})
		c.url = "http://" + socket.Addr().String()
	}
	extension := localcluster.Extension{NewSchemaRegistry: service.Factory("minnowtest"), Serve: serve}
	c.Cluster = minnowtest.Start(t, append([]minnowtest.Option{minnowtest.WithExtension(extension)}, options...)...)
	c.client = &http.Client{Transport: &http.Transport{DialContext: c.Dial}}
	t.Cleanup(c.client.CloseIdleConnections)
	return c
}

// URL returns the registry's address, for the client setting schema.registry.url. It stays the
// same through Reset, and works for as long as enough brokers run.
func (c *Cluster) URL() string { return c.url }

// HTTPClient returns a client that reaches URL. After [minnowtest.WithoutSockets] no other does.
func (c *Cluster) HTTPClient() *http.Client { return c.client }

// backend takes each request to a broker that is running.
type backend struct{ brokers *localcluster.Cluster }

func (b backend) Do(ctx context.Context, request registry.Request) registry.Response {
	running := b.brokers.Nodes()
	if len(running) == 0 {
		return registry.ErrorResponse(registry.Errorf(http.StatusServiceUnavailable, "no broker is running"))
	}
	request.Sender.IsBroker = true
	return service.Of(running[0]).Do(ctx, request)
}
