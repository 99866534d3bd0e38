package node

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
	// maxPipelined is how many requests of one connection may await their
	// responses. Clients send five at a time, unless they are told otherwise.
	maxPipelined = 128
	// stallTimeout is how long a client may fall silent inside a frame, which
	// holds memory that others need.
	stallTimeout = time.Minute
	// shutdownGrace is how long a connection may take over its last responses.
	shutdownGrace = time.Second
)

var errEvicted = errors.New("other clients were waiting for the memory that this one held for a stalled request or an unread response")

// connection serves one client with two goroutines. The reader appends produces
// as they arrive, so that they overlap. The writer runs all other requests, and
// sends every response in order. While it has none to send, the reader answers
// the produces that need no waiting, which saves each a change of goroutine.
type connection struct {
	socket      net.Conn
	client      api.Client
	server      *api.Server
	buffers     *protocol.Buffers
	idleTimeout time.Duration

	// responses is the writing goroutine's while unanswered is above zero, and otherwise the reader's.
	responses *protocol.Writer
	// owesFlush says that the reader has answers in it.
	owesFlush bool

	exchanges chan api.Exchange
	// finished gets a value for each exchange that does not overlap.
	finished chan struct{}
	// unanswered counts the exchanges that keep the connection from being idle,
	// and answeredAt is when it last fell to zero, as time since opened.
	unanswered atomic.Int32
	answeredAt atomic.Int64
	opened     time.Time

	// patience is how long the reader's next wait for bytes may last.
	patience    time.Duration
	deadline    protocol.Deadline
	interrupted atomic.Bool
}

// admit takes the connection through the security of its listener.
func (c *connection) admit(ctx context.Context, gate *auth.Authenticator) error {
	socket, session, err := gate.Admit(ctx, c.socket, func(ctx context.Context, frame []byte, w *protocol.Writer) error {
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

// serve runs the connection to its end. It returns why that came, unless the
// cause was an everyday one. cancel ends ctx.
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
		if cause := context.Cause(ctx); errors.Is(cause, errKilled) || errors.Is(cause, errEvicted) {
			_ = c.socket.Close()
		}
		c.interrupt(written)
	})

	readErr := cmp.Or(c.read(ctx), c.flush())
	if !errors.Is(readErr, protocol.ErrMalformed) {
		cancel() // The client has gone, so nothing need wait on its behalf.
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
	return cmp.Or(noteworthy(writeErr), noteworthy(readErr))
}

// noteworthy drops the errors of a client that has left or been idle, and of a
// broker that is stopping.
func noteworthy(err error) error {
	if _, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return nil
	}
	for _, everyday := range []error{
		io.EOF, io.ErrClosedPipe, net.ErrClosed, os.ErrDeadlineExceeded, syscall.EPIPE, syscall.ECONNRESET,
		context.Canceled, api.ErrShutdown,
	} {
		if errors.Is(err, everyday) {
			return nil
		}
	}
	return err
}

// interrupt stops the reader now, and the writer if it has not soon finished.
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
	frames := protocol.NewReader(c, c.buffers, c.client.Memory, c.server.FrameLimit)
	frames.TrimProduces(c.server.ProduceBytes())
	defer frames.Release()
	for mustWait := false; ; {
		// Waiting for the next frame first is how a disconnect is noticed while a
		// request is parked.
		if err := c.awaitFrame(frames); err != nil {
			return err
		}
		if mustWait {
			<-c.finished
		}
		c.client.AwaitThrottle(ctx)
		c.patience = stallTimeout
		frame, err := frames.Next(ctx)
		if errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil {
			return protocol.Malformed("no byte of an unfinished frame arrived for %v", stallTimeout)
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

// answer finishes an exchange, if there is one, or leaves that to the writer.
func (c *connection) answer(ctx context.Context, exchange api.Exchange) error {
	switch {
	case exchange == nil:
		return nil
	case c.unanswered.Load() == 0 && api.IsReady(exchange):
		c.owesFlush = true
		return exchange.Finish(ctx, c.responses)
	}
	c.owesFlush = false
	c.unanswered.Add(1)
	c.exchanges <- exchange
	return nil
}

// flush sends the reader's answers. It comes before each wait for the client.
func (c *connection) flush() error {
	if !c.owesFlush {
		return nil
	}
	if c.client.WokeFetch {
		// That fetch is next on this thread, and would otherwise wait out the write or the waking of another.
		c.client.WokeFetch = false
		runtime.Gosched()
	}
	c.owesFlush = false
	c.answeredAt.Store(int64(time.Since(c.opened)))
	return c.responses.Flush()
}

// awaitFrame waits for a frame to begin, or for the connection to have been
// idle for too long.
func (c *connection) awaitFrame(frames *protocol.Reader) error {
	for c.patience = c.idleTimeout; ; {
		err := frames.Wait()
		if !errors.Is(err, os.ErrDeadlineExceeded) || c.interrupted.Load() {
			return err
		}
		if c.unanswered.Load() > 0 {
			c.patience = c.idleTimeout
			continue
		}
		idle := time.Since(c.opened) - time.Duration(c.answeredAt.Load())
		if c.patience = c.idleTimeout - idle; c.patience <= 0 {
			return err
		}
	}
}

// Read reads from the socket for as long as patience allows.
func (c *connection) Read(buffer []byte) (int, error) {
	if err := c.flush(); err != nil {
		return 0, net.ErrClosed // A write that timed out must not pass for an idle client.
	}
	if err := c.deadline.Extend(c.patience); err != nil {
		return 0, err
	}
	if c.interrupted.Load() {
		return 0, io.ErrClosedPipe
	}
	return c.socket.Read(buffer)
}

// write finishes every exchange, even after a failure, so that a request which
// was read is carried out and the reader is never left waiting.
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
