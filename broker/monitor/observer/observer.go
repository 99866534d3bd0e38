// Package observer turns requests and their responses into the counters and the client activity of
// a monitor.Recorder, so that the API handlers contain no monitoring.
//
// The API server calls Arrived when it has read a request's header. When the response is ready it
// makes one more call: Produced, Fetched, or the Hook from the API's row in the table. An observer
// changes neither request nor response, and Produced and Fetched do not allocate.
//
// An Observer is safe for concurrent use.
package observer

import (
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
)

// Observer records the requests of one broker.
type Observer struct {
	Recorder *monitor.Recorder
	Image    func() *metadata.Image
	Replicas *replica.Set
}

// Request is what the Observer needs to know of a request, apart from its body.
type Request struct {
	// Connection may be nil.
	Connection   *monitor.Connection
	Key, Version int16
	ClientID     string
	// AdvertisedHost, if set, is given to the client in place of this broker's advertised host.
	AdvertisedHost string
	// AutoCreated has the missing topics that a Metadata request tried to create.
	AutoCreated []string

	arrived monitor.Uptime
}

// Arrived starts the clock of a request, and marks its connection as active. isRouted says that
// clients send this API only to a broker whose address they took from the metadata.
func (o *Observer) Arrived(r *Request, isRouted bool) {
	r.arrived = o.Recorder.Now()
	r.Connection.Request(r.arrived, r.Key, r.ClientID, isRouted)
}

func (o *Observer) count(r *Request, errorCode int16) {
	o.Recorder.Served(r.Connection, r.Key, r.arrived, errorCode)
}

// Hook records a request of one API and its response, which may be nil.
type Hook func(*Observer, *Request, kmsg.Request, kmsg.Response)

// NewHook returns a Hook that counts the request with its first error code, and passes it to
// inspect, which is CountOnly or one of the functions that are named after an API.
func NewHook[In kmsg.Request, Out kmsg.Response](inspect func(*Observer, *Request, In, Out)) Hook {
	shape := sync.OnceValue(func() errorShape { return shapeOf(reflect.TypeFor[Out]().Elem()) })
	return func(o *Observer, r *Request, request kmsg.Request, response kmsg.Response) {
		if typed, ok := response.(Out); ok {
			inspect(o, r, request.(In), typed)
			o.count(r, shape().firstError(reflect.ValueOf(response).Elem()))
		}
	}
}

// CountOnly is for an API whose requests reveal nothing more about a client.
func CountOnly[In kmsg.Request, Out kmsg.Response](*Observer, *Request, In, Out) {}
