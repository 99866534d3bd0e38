package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	pingInterval = 250 * time.Millisecond
	// silenceTimeout closes a connection on which nothing arrives. After a network outage the
	// peer is then dialled again, without waiting for TCP's retransmission backoff.
	silenceTimeout  = 3 * time.Second
	maxQueuedFrames = 1024
	// maxCalls bounds the calls in progress on one connection.
	maxCalls = 4096
)

// stream is a connection that has passed the handshake. It serves both
// directions, whichever end dialled.
type stream struct {
	peer  *peer
	conn  net.Conn
	ctx   context.Context
	end   context.CancelFunc
	queue chan frame

	mu         sync.Mutex
	lastCallID uint64
	answers    map[uint64]chan []byte
}

// Read reads from the connection, and records that the peer is alive.
func (s *stream) Read(into []byte) (int, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	count, err := s.conn.Read(into)
	if count > 0 {
		s.peer.markHeard()
	}
	return count, err
}

// write sends the queued frames, and a ping whenever the stream is idle. It needs no write
// deadline: if the peer stops reading, one of the two ends reaches its silenceTimeout and
// closes the connection.
func (s *stream) write() {
	w := bufio.NewWriter(s.conn)
	ping := time.NewTimer(pingInterval)
	defer ping.Stop()
	for {
		next := frame{kind: pingFrame}
		select {
		case next = <-s.queue:
		case <-ping.C:
		case <-s.ctx.Done():
			return
		}
		err := next.writeTo(w)
		if err == nil && len(s.queue) == 0 {
			err = w.Flush()
		}
		if err != nil {
			s.end()
			return
		}
		ping.Reset(pingInterval)
	}
}

// read returns the error that ended the stream.
func (s *stream) read(t *Transport) error {
	r := bufio.NewReader(s)
	serving := make(chan struct{}, maxCalls)
	for {
		f, err := readFrame(r, maxPayloadBytes)
		if err != nil {
			return err
		}
		switch f.kind {
		case pingFrame:
		case messageFrame:
			if err := t.config.Receive(s.peer.id, f.payload); err != nil {
				return fmt.Errorf("%w: %w", errProtocol, err)
			}
		case answerFrame:
			s.deliver(f)
		case callFrame:
			select {
			case serving <- struct{}{}:
			default:
				// Refuse the call with an empty answer. Waiting for a free slot would delay
				// Raft's messages.
				s.trySend(frame{kind: answerFrame, callID: f.callID})
				continue
			}
			t.tasks.Go(func() {
				defer func() { <-serving }()
				_ = s.send(s.ctx, frame{kind: answerFrame, callID: f.callID, payload: t.config.Serve(s.ctx, s.peer.id, f.payload)})
			})
		default:
			return fmt.Errorf("%w: a frame is of kind %d", errProtocol, f.kind)
		}
	}
}

func (s *stream) trySend(f frame) {
	select {
	case s.queue <- f:
	default:
	}
}

func (s *stream) send(ctx context.Context, f frame) error {
	select {
	case s.queue <- f:
		return nil
	case <-s.ctx.Done():
		return ErrUnreachable
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stream) call(ctx context.Context, payload []byte) ([]byte, error) {
	answered := make(chan []byte, 1)
	s.mu.Lock()
	s.lastCallID++
	id := s.lastCallID
	s.answers[id] = answered
	s.mu.Unlock()
	defer s.deliver(frame{callID: id})

	if err := s.send(ctx, frame{kind: callFrame, callID: id, payload: payload}); err != nil {
		return nil, err
	}
	select {
	case answer := <-answered:
		if len(answer) == 0 {
			return nil, errors.Join(ErrUnreachable, errors.New("it has too many calls to serve"))
		}
		return answer, nil
	case <-s.ctx.Done():
		return nil, ErrUnreachable
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// deliver passes an answer to its caller, if the caller is still waiting.
func (s *stream) deliver(answer frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answered, found := s.answers[answer.callID]; found {
		delete(s.answers, answer.callID)
		answered <- answer.payload
	}
}
