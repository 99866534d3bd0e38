package network

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/protocol"
)

const (
	// maxPipelined is how many requests of one connection may be waiting for their responses. By
	// default, clients have at most five in flight.
	maxPipelined = 128
	// frameTimeout is how long a client may stay silent in the middle of a frame. An unfinished frame
	// holds memory that other clients need.
	frameTimeout = time.Minute
	// shutdownGrace is how long a connection gets to send its last responses at shutdown.
	shutdownGrace = time.Second
)

var errEvicted = errors.New("other clients were waiting for the memory that this one held for a stalled request or an unread response")

// connection serves one client with two goroutines. The reader decodes each request, and appends a
// produce at once, so that several produces can wait for the same sync. The writer runs the handlers
// of all other requests, and sends every response in order.
//
// There is one shortcut. If the writer has nothing to send and a produce has nothing to wait for, the
// reader writes the response itself, which saves a switch of goroutines.
type connection struct {
	socket      net.Conn
	client      api.Client
	server      *api.Server
	buffers     *protocol.Buffers
	idleTimeout time.Duration

	// responses belongs to the writer while unanswered is above zero, and otherwise to the reader.
	responses *protocol.Writer
	// needsFlush says that the reader has written responses that have not been flushed.
	needsFlush bool

	exchanges chan api.Exchange
	// finished gets a value when an exchange that does not overlap has finished.
	finished chan struct{}
	// unanswered counts the exchanges that the writer has yet to finish. answeredAt is the time of the
	// last response, counted from opened. Together they tell whether the connection is idle.
	unanswered atomic.Int32
	answeredAt atomic.Int64
	opened     time.Time

	// readTimeout is how long the reader's next read from the socket may wait.
	readTimeout time.Duration
	deadline    protocol.Deadline
	interrupted atomic.Bool
}

// logIn takes the connection through the TLS handshake and the SASL login of its listener. The client
// may send ApiVersions before it logs in.
func (c *connection) logIn(ctx context.Context, authenticator *auth.Authenticator) error {
	socket, session, err := authenticator.Admit(ctx, c.socket, func(ctx context.Context, frame []byte, w *protocol.Writer) error {
		exchange, err := c.server.Begin(ctx, &c.client, frame)
		if err != nil {
			return err
		}
		return exchange.Finish(ctx, w)
	})
	if err == nil {
		c.socket, c.client.Session, c.client.Principal = socket, session, session.Principal()
	}
	return err
}

// serve runs the connection until it ends. It returns the cause if that is worth logging. cancel must
// cancel ctx.
func (c *connection) serve(ctx context.Context, cancel func()) error {
	c.opened, c.deadline = time.Now(), protocol.NewDeadline(c.socket.SetReadDeadline)
	c.exchanges, c.finished = make(chan api.Exchange, maxPipelined), make(chan struct{}, 1)
	c.responses = protocol.NewWriter(c.socket, c.buffers, c.client.Memory, c.idleTimeout)
	defer c.responses.Release()

	var writeErr error
	written := make(chan struct{})
	var tasks sync.WaitGroup
	tasks.Go(func() {
		defer close(written)
		writeErr = c.write(ctx, cancel)
	})
	tasks.Add(1)
	stop := context.AfterFunc(ctx, func() {
		defer tasks.Done()
		if cause := context.Cause(ctx); errors.Is(cause, ErrKilled) || errors.Is(cause, errEvicted) {
			_ = c.socket.Close()
		}
		c.interrupt(written)
	})

	readErr := cmp.Or(c.read(ctx), c.flush())
	if !errors.Is(readErr, protocol.ErrMalformed) {
		cancel() // The client has gone, so stop any request that is waiting for it.
	}
	close(c.exchanges)
	<-written
	if stop() {
		tasks.Done()
	}
	tasks.Wait()
	_ = c.socket.Close()
	if errors.Is(context.Cause(ctx), errEvicted) {
		return errEvicted
	}
	return cmp.Or(worthLogging(writeErr), worthLogging(readErr))
}

// worthLogging returns err, or nil if err only means that the client has left or was idle, or that the
// broker is stopping.
func worthLogging(err error) error {
	if _, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return nil
	}
	for _, ordinary := range []error{
		io.EOF, io.ErrClosedPipe, net.ErrClosed, os.ErrDeadlineExceeded, syscall.EPIPE, syscall.ECONNRESET,
		context.Canceled, api.ErrShutdown,
	} {
		if errors.Is(err, ordinary) {
			return nil
		}
	}
	return err
}

// interrupt stops the reader at once, and the writer if it has not finished within shutdownGrace.
func (c *connection) interrupt(written <-chan struct{}) {
	c.interrupted.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(0, 0))
	select {
	case <-written:
	case <-time.After(shutdownGrace):
		_ = c.socket.Close()
	}
}

func (c *connection) read(ctx context.Context) error {
	frames := protocol.NewReader(c, c.buffers, c.client.Memory, func(key int16) (int, error) { return c.server.FrameLimit(&c.client, key) })
	frames.TrimProduces(c.server.ProduceBytes())
	defer frames.Release()
	mustWait := false
	for {
		// Wait for the next frame before waiting for the previous request. That way a disconnect is
		// noticed even while a fetch or a JoinGroup is waiting.
		if err := c.awaitFrame(frames); err != nil {
			return err
		}
		if mustWait {
			<-c.finished
		}
		c.client.AwaitThrottle(ctx)
		c.readTimeout = frameTimeout
		frame, err := frames.Next(ctx)
		if errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil {
			return protocol.Malformed("no byte of an unfinished frame arrived for %v", frameTimeout)
		} else if err != nil {
			return err
		}
		exchange, err := c.server.Begin(ctx, &c.client, frame)
		frames.Release()
		if err != nil {
			return err
		}
		mustWait = exchange != nil && !exchange.Overlaps()
		if err := c.answer(ctx, exchange); err != nil {
			return err
		}
	}
}

// answer finishes an exchange, which may be nil, or hands it to the writer.
func (c *connection) answer(ctx context.Context, exchange api.Exchange) error {
	switch {
	case exchange == nil:
		return nil
	case c.unanswered.Load() == 0 && api.IsReady(exchange):
		c.needsFlush = true
		return exchange.Finish(ctx, c.responses)
	}
	c.needsFlush = false
	c.unanswered.Add(1)
	c.exchanges <- exchange
	return nil
}

// flush sends the responses that the reader has written. The reader calls it before each wait for the
// client.
func (c *connection) flush() error {
	if !c.needsFlush {
		return nil
	}
	if c.client.WokeFetch {
		// The scheduler has queued the woken fetch behind this goroutine. Yield, so that the fetch
		// need not wait for this write, or for another thread to wake up.
		c.client.WokeFetch = false
		runtime.Gosched()
	}
	c.needsFlush = false
	c.answeredAt.Store(int64(time.Since(c.opened)))
	return c.responses.Flush()
}

// awaitFrame waits for a frame to begin, or for the connection to have been
// idle for too long.
func (c *connection) awaitFrame(frames *protocol.Reader) error {
	c.readTimeout = c.idleTimeout
	for {
		err := frames.Wait()
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.interrupted.Load() {
			return err
		}
		if c.unanswered.Load() > 0 {
			c.readTimeout = c.idleTimeout
			continue
		}
		idle := time.Since(c.opened) - time.Duration(c.answeredAt.Load())
		c.readTimeout = c.idleTimeout - idle
		if c.readTimeout <= 0 {
			return err
		}
	}
}

// Read reads from the socket, and waits for at most readTimeout.
func (c *connection) Read(buffer []byte) (int, error) {
	if err := c.flush(); err != nil {
		return 0, net.ErrClosed // A write that timed out must not be mistaken for an idle client.
	}
	if err := c.deadline.Extend(c.readTimeout); err != nil {
		return 0, err
	}
	if c.interrupted.Load() {
		return 0, io.ErrClosedPipe
	}
	return c.socket.Read(buffer)
}

// write is the writer's loop. It finishes every exchange, even after a failure, so that each request
// which was read is handled and the reader is never left waiting.
func (c *connection) write(ctx context.Context, cancel context.CancelFunc) (firstErr error) {
	for exchange := range c.exchanges {
		overlaps := exchange.Overlaps()
		err := exchange.Finish(ctx, c.responses)
		if err == nil && len(c.exchanges) == 0 {
			err = c.responses.Flush()
		}
		if err != nil && firstErr == nil {
			firstErr = err
			cancel()
			_ = c.socket.Close()
		}
		c.answeredAt.Store(int64(time.Since(c.opened)))
		c.unanswered.Add(-1)
		if !overlaps {
			c.finished <- struct{}{}
		}
	}
	return firstErr
}
