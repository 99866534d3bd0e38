package admin

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The client library waits out its whole timeout for a frozen broker, even after the controller has
// fenced it, and no context ends that wait while a connection is being opened. So a Client keeps
// track of its connections, and closes those to a fenced broker when a request is slow.

// fenceCheckInterval is how often a slow request checks for brokers that have been fenced.
const fenceCheckInterval = time.Second

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// connectionSet holds a Client's connections, including those that are still being dialed.
type connectionSet struct {
	mutex sync.Mutex
	open  map[*connection]bool
}

type connection struct {
	net.Conn
	set     *connectionSet
	address string
	// abort ends the dial, or closes the connection.
	abort context.CancelFunc
}

// track returns a dialer whose connections are in the set.
func (s *connectionSet) track(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		lifetime, abort := context.WithCancel(context.Background())
		tracked := &connection{set: s, address: address, abort: abort}
		s.mutex.Lock()
		s.open[tracked] = true
		s.mutex.Unlock()

		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		context.AfterFunc(lifetime, cancel)
		conn, err := dial(ctx, network, address)
		if err != nil {
			if lifetime.Err() != nil {
				err = net.ErrClosed // The library retries after this, and not after a cancellation.
			}
			tracked.forget()
			return nil, err
		}
		tracked.Conn = conn
		context.AfterFunc(lifetime, func() { _ = conn.Close() })
		return tracked, nil
	}
}

func (c *connection) forget() {
	c.set.mutex.Lock()
	defer c.set.mutex.Unlock()
	delete(c.set.open, c)
	c.abort()
}

// Close implements net.Conn.
func (c *connection) Close() error {
	defer c.forget()
	return c.Conn.Close()
}

// closeAllExcept closes the connections to all other addresses.
func (s *connectionSet) closeAllExcept(addresses []string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for tracked := range s.open {
		if !slices.Contains(addresses, tracked.address) {
			tracked.abort()
		}
	}
}

// watchForFencing closes the connections to fenced brokers, every second until stop is called.
// Their requests then fail, and can be sent to the new leaders and coordinators.
func (c *Client) watchForFencing(ctx context.Context) (stop context.CancelFunc) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(fenceCheckInterval):
			}
			if response, err := c.metadata(ctx, []string{}); err == nil && len(response.Brokers) > 0 {
				c.connections.closeAllExcept(c.addressesInUse(response.Brokers))
			}
		}
	}()
	return stop
}

// addressesInUse returns the addresses of the brokers. A lone bootstrap address is among them,
// because it may be another name for one of the brokers, and the only one that works.
func (c *Client) addressesInUse(brokers []kmsg.MetadataResponseBroker) (addresses []string) {
	if seeds, _ := c.kafka.OptValue(kgo.SeedBrokers).([]string); len(seeds) == 1 {
		addresses = append(addresses, seeds[0])
	}
	for _, broker := range brokers {
		addresses = append(addresses, addressOf(broker.Host, broker.Port))
	}
	return addresses
}
