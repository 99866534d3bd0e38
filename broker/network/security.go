package network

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
)

// Secure sets up TLS and SASL on each listener, and the credentials for dialling other nodes. users
// is the source of stored SCRAM credentials, and is not used before a client connects.
func (n *Network) Secure(ctx context.Context, users auth.Directory) (err error) {
	settings, warnings := n.settings(), lograte.New(n.logger)
	var all []*auth.Authenticator
	n.DialBroker = peer.ResetOnClose(n.DialPlain)
	for _, l := range n.clients {
		if err := n.secureListener(ctx, l, users); err != nil {
			return err
		}
		all = append(all, l.authenticator)
		if l.Name == settings.InterBrokerListener() {
			n.DialBroker, err = n.securedDial(l.Listener, warnings)
			if err != nil {
				return err
			}
		}
	}
	if l := n.controller; l != nil {
		// Stored users cannot log in here, because they are in the log that this listener replicates.
		if err := n.secureListener(ctx, l, nil); err != nil {
			return err
		}
		all = append(all, l.authenticator)
		if l.Protocol != config.Plaintext {
			l.socket = &controllerListener{Listener: l.socket, authenticator: l.authenticator, settings: settings, warnings: warnings}
		}
	}
	auth.ShareAccounts(settings, all)
	n.DialController, err = n.securedDial(settings.QuorumListener(), warnings)
	return err
}

// secureListener gives a listener its authenticator, and warns if it is open to anybody. It warns
// even of a loopback listener if there are users, since the operator may think that they protect it.
func (n *Network) secureListener(ctx context.Context, l *listener, users auth.Directory) (err error) {
	l.authenticator, err = auth.NewAuthenticator(ctx, n.settings(), l.Listener, users, n.logger)
	if err != nil {
		return err
	}
	bound := net.ParseIP(hostOf(l.socket.Addr()))
	if isExposed := bound != nil && !bound.IsLoopback(); !l.authenticator.Authenticates() && (isExposed || n.settings().HasUsers()) {
		n.logger.Warn("anybody who can reach this listener can use it, since it asks for no login or certificate",
			"listener", l.Name, "address", l.socket.Addr())
	}
	return nil
}

// Authenticators returns the authenticator of each listener in Addrs.
func (n *Network) Authenticators() (all []*auth.Authenticator) {
	for _, l := range n.public() {
		all = append(all, l.authenticator)
	}
	return all
}

// PeerListener returns the name of the inter-broker listener if it authenticates, and otherwise "".
func (n *Network) PeerListener() string {
	if l := n.interBroker(); l.Name == n.settings().InterBrokerListener() && l.authenticator.Authenticates() {
		return l.Name
	}
	return ""
}

// securedDial returns a function that dials a listener of another node and logs in. Missing
// credentials are an error at once only if the node has peers, and otherwise with the first dial.
func (n *Network) securedDial(l config.Listener, warnings *lograte.Logger) (peer.Dial, error) {
	dialer, setupErr := auth.NewDialer(n.settings(), l, n.logger)
	if setupErr != nil && n.settings().HasPeers() {
		return nil, setupErr
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := peer.ResetOnClose(n.DialPlain)(ctx, network, address)
		if err != nil {
			return nil, err
		}
		conn, err := socket, setupErr
		if err == nil {
			conn, err = dialer.Secure(ctx, socket, address)
		}
		if err == nil {
			return conn, nil
		}
		_ = socket.Close()
		if ctx.Err() == nil {
			warnings.Warn("cannot secure a connection to another node", "address", address, "error", err)
		}
		return nil, err
	}, nil
}

// controllerListener puts TLS and SASL in front of the Raft transport, which knows nothing of either.
type controllerListener struct {
	net.Listener
	authenticator *auth.Authenticator
	settings      *config.Settings
	warnings      *lograte.Logger
}

func (l *controllerListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &lazyLoginConn{Conn: socket, logIn: sync.OnceValues(func() (net.Conn, error) {
		conn, err := l.logIn(socket)
		if worthLogging(err) != nil {
			l.warnings.Warn("refused a connection to the controller listener", "client", socket.RemoteAddr(), "reason", err)
		}
		return conn, err
	})}, nil
}

// logIn authenticates another node. It authorizes by super.users alone, because the ACLs are stored in
// the log that this connection replicates.
func (l *controllerListener) logIn(socket net.Conn) (net.Conn, error) {
	conn, session, err := l.authenticator.Admit(context.Background(), socket, nil)
	if err != nil || !l.authenticator.Authenticates() {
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

// lazyLoginConn logs in on its first read or write, so that a slow peer does not block Accept.
type lazyLoginConn struct {
	net.Conn
	logIn func() (net.Conn, error)
}

func (c *lazyLoginConn) Read(buffer []byte) (int, error) {
	conn, err := c.logIn()
	if err != nil {
		return 0, err
	}
	return conn.Read(buffer)
}

func (c *lazyLoginConn) Write(data []byte) (int, error) {
	conn, err := c.logIn()
	if err != nil {
		return 0, err
	}
	return conn.Write(data)
}
