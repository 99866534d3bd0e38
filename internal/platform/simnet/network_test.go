package simnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// pair is a connection from machine a to machine b.
type pair struct {
	*Network
	t              *testing.T
	a, b           *Process
	client, server net.Conn
}

func withPair(t *testing.T, test func(pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{Network: NewNetwork(time.Millisecond), t: t}
		p.a, p.b = p.Start("a"), p.Start("b")
		l, err := p.b.Listen(t.Context(), "tcp", ":1")
		p.want(err, nil)
		p.client, err = p.a.Dial(t.Context(), "tcp", "b:1")
		p.want(err, nil)
		p.server, err = l.Accept()
		p.want(err, nil)
		test(p)
	})
}

func (p pair) want(got, want error) {
	p.t.Helper()
	if !errors.Is(got, want) {
		p.t.Fatalf("got %v, want %v", got, want)
	}
}

func (p pair) send(c net.Conn, text string) {
	p.t.Helper()
	_, err := io.WriteString(c, text)
	p.want(err, nil)
}

// reads checks all that arrives within a second, and what ends the reading.
func (p pair) reads(c net.Conn, text string, end error) {
	p.t.Helper()
	p.want(c.SetReadDeadline(time.Now().Add(time.Second)), nil)
	got, err := io.ReadAll(c)
	if p.want(err, end); string(got) != text {
		p.t.Fatalf("read %q, want %q", got, text)
	}
}

func (p pair) dials(want error) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
	defer cancel()
	_, err := p.a.Dial(ctx, "tcp", "b:1")
	p.want(err, want)
}

func TestBlockedLinkDeliversLateAndLeavesTheOtherDirection(t *testing.T) {
	withPair(t, func(p pair) {
		unblock := p.Block("a", "b")
		p.send(p.client, "late")
		p.send(p.server, "prompt")
		p.reads(p.client, "prompt", os.ErrDeadlineExceeded)
		p.want(p.client.Close(), nil)
		p.reads(p.server, "", os.ErrDeadlineExceeded)
		p.dials(context.DeadlineExceeded)
		unblock()
		p.reads(p.server, "late", nil)
		p.dials(nil)
	})
}

func TestDropsOnCloseDiscardsWhatIsOnItsWay(t *testing.T) {
	withPair(t, func(p pair) {
		p.a.DropsOnClose = true
		p.send(p.client, "lost")
		p.want(p.client.Close(), nil)
		p.reads(p.server, "", nil)
	})
}

func TestKilledProcessResetsAndRefuses(t *testing.T) {
	withPair(t, func(p pair) {
		p.send(p.server, "last words")
		p.b.Kill()
		p.reads(p.client, "last words", syscall.ECONNRESET)
		p.dials(syscall.ECONNREFUSED)
	})
}

func TestMachineWithoutPowerIsSilentUntilItStartsAgain(t *testing.T) {
	withPair(t, func(p pair) {
		p.b.CutPower()
		p.want(p.server.Close(), nil)
		p.reads(p.client, "", os.ErrDeadlineExceeded)
		p.dials(context.DeadlineExceeded)
		p.Start("b")
		p.reads(p.client, "", syscall.ECONNRESET)
	})
}

func TestWriterWaitsForAReaderThatIsBehind(t *testing.T) {
	withPair(t, func(p pair) {
		p.send(p.client, string(make([]byte, windowBytes)))
		p.want(p.client.SetWriteDeadline(time.Now().Add(time.Second)), nil)
		_, err := p.client.Write([]byte{1})
		p.want(err, os.ErrDeadlineExceeded)
	})
}

func TestResetIsAnErrorOfTheSystemAtBothEnds(t *testing.T) {
	withPair(t, func(p pair) {
		p.b.Kill()
		for _, c := range []net.Conn{p.client, p.server} {
			_, err := io.ReadAll(c)
			if _, ok := errors.AsType[*os.SyscallError](err); !ok {
				p.t.Errorf("the error is %#v, want an os.SyscallError in it", err)
			}
		}
	})
}

func TestPartitionDeliversWhatAKilledProcessSent(t *testing.T) {
	withPair(t, func(p pair) {
		heal := p.Partition([]string{"a"}, []string{"b"})
		p.send(p.client, "late")
		p.a.Kill()
		p.reads(p.server, "", os.ErrDeadlineExceeded)
		heal()
		p.reads(p.server, "late", syscall.ECONNRESET)
	})
}

func TestHeldConnectionDeliversAfterItsReplacementWorks(t *testing.T) {
	withPair(t, func(p pair) {
		release := p.Hold("a", "b")
		p.send(p.client, "late")
		p.want(p.client.Close(), nil)
		p.dials(nil)
		p.reads(p.server, "", os.ErrDeadlineExceeded)
		release()
		p.reads(p.server, "late", nil)
	})
}
