package node

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/internal/security/sasl"
	"github.com/minnow/minnow/metadata"
)

// secure gives each listener its gate and each way to other nodes its credentials.
// It comes before the data directory, so that a bad setting touches no data.
func (n *Node) secure(ctx context.Context) (err error) {
	settings, network := n.settings.Load(), n.network
	complaints := lograte.New(n.logger)
	network.dialBroker = peer.ResetOnClose(network.dial)
	for _, l := range network.clients {
		if l.gate, err = auth.NewAuthenticator(ctx, settings, l.Listener, userDirectory{n.latest.Load}, n.logger); err != nil {
			return err
		}
		n.warnIfOpen(l)
		if l.Name == settings.InterBrokerListener() {
			if network.dialBroker, err = n.securedDial(l.Listener, complaints); err != nil {
				return err
			}
		}
	}
	if l := network.controller; l != nil {
		if l.gate, err = auth.NewAuthenticator(ctx, settings, l.Listener, nil, n.logger); err != nil {
			return err
		}
		n.warnIfOpen(l)
		if l.Protocol != config.Plaintext {
			l.socket = &quorumListener{Listener: l.socket, gate: l.gate, settings: settings, complaints: complaints}
		}
	}
	n.shareAccounts()
	network.dialController, err = n.securedDial(settings.QuorumListener(), complaints)
	return err
}

// warnIfOpen warns of loopback too if there are users, who would seem to guard it.
func (n *Node) warnIfOpen(l *listener) {
	bound := net.ParseIP(hostOf(l.socket.Addr()))
	if isExposed := bound != nil && !bound.IsLoopback(); !l.gate.Authenticates() && (isExposed || n.settings.Load().HasUsers()) {
		n.logger.Warn("anybody who can reach this listener can use it, since it asks for no login or certificate",
			"listener", l.Name, "address", l.socket.Addr())
	}
}

// securedDial returns how to reach a listener of other nodes. A node that has no
// peers yet need not be able to.
func (n *Node) securedDial(l config.Listener, complaints *lograte.Logger) (peer.Dial, error) {
	dialer, unable := auth.NewDialer(n.settings.Load(), l, n.logger)
	if unable != nil && n.settings.Load().HasPeers() {
		return nil, unable
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := peer.ResetOnClose(n.network.dial)(ctx, network, address)
		if err != nil {
			return nil, err
		}
		conn, err := socket, unable
		if err == nil {
			conn, err = dialer.Secure(ctx, socket, address)
		}
		if err == nil {
			return conn, nil
		}
		if _ = socket.Close(); ctx.Err() == nil {
			complaints.Warn("cannot secure a connection to another node", "address", address, "error", err)
		}
		return nil, err
	}, nil
}

// userDirectory is the metadata as an auth.Directory.
type userDirectory struct{ latest func() *metadata.Image }

func (d userDirectory) Secret() string { return fmt.Sprintf("%x", d.latest().Secret()) }

func (d userDirectory) ScramCredential(user, mechanism string) (sasl.Credential, bool) {
	kind := metadata.ScramSHA256
	if mechanism == sasl.ScramSHA512 {
		kind = metadata.ScramSHA512
	}
	stored, found := d.latest().ScramCredential(user, kind)
	return sasl.Credential{Salt: stored.Salt, StoredKey: stored.StoredKey, ServerKey: stored.ServerKey, Iterations: stored.Iterations}, found
}

// quorumListener puts the controller listener's gate before the quorum, which
// knows nothing of TLS or SASL.
type quorumListener struct {
	net.Listener
	gate       *auth.Authenticator
	settings   *config.Settings
	complaints *lograte.Logger
}

func (l *quorumListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &gatedConn{Conn: socket, admit: sync.OnceValues(func() (net.Conn, error) {
		conn, err := l.admit(socket)
		if noteworthy(err) != nil {
			l.complaints.Warn("refused a connection to the controller listener", "client", socket.RemoteAddr(), "reason", err)
		}
		return conn, err
	})}, nil
}

// admit goes by super.users alone, because the ACLs are in the very log that the
// peer has come to vote on.
func (l *quorumListener) admit(socket net.Conn) (net.Conn, error) {
	conn, session, err := l.gate.Admit(context.Background(), socket, nil)
	if err != nil || !l.gate.Authenticates() {
		return conn, err
	}
	if session.UsedTokenOrTicket() {
		return nil, fmt.Errorf("%q logged in with a token or a ticket, but nodes use a password or a certificate", session.Principal())
	}
	superUsers := l.settings.SuperUsers()
	isRestricted := len(superUsers) > 0 || l.settings.DeniesByDefault()
	if isRestricted && !slices.Contains(superUsers, session.Principal()) {
		return nil, fmt.Errorf("%q is not one of super.users", session.Principal())
	}
	return conn, nil
}

// gatedConn is admitted by its first read or write, on the goroutine of its user.
type gatedConn struct {
	net.Conn
	admit func() (net.Conn, error)
}

func (c *gatedConn) Read(buffer []byte) (int, error) {
	conn, err := c.admit()
	if err != nil {
		return 0, err
	}
	return conn.Read(buffer)
}

func (c *gatedConn) Write(data []byte) (int, error) {
	conn, err := c.admit()
	if err != nil {
		return 0, err
	}
	return conn.Write(data)
}
