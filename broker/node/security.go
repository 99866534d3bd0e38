package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/internal/security/sasl"
	"github.com/minnow/minnow/metadata"
)

// Authenticators returns the authenticator of each listener in Addrs.
func (n *Node) Authenticators() []*auth.Authenticator { return n.network.Authenticators() }

// InternalAddr returns the address under which DialAs reaches this broker.
func (n *Node) InternalAddr() string { return n.network.InternalAddr() }

// DialAs opens a Kafka connection that is authorized as a principal at an IP address. The caller
// must have authenticated that principal. The address is [Node.InternalAddr], or one from a Metadata
// response on such a connection. No other address is ever dialled.
func (n *Node) DialAs(ctx context.Context, address, principal, host string) (net.Conn, error) {
	if !n.IsBroker() {
		return nil, errors.New("this node is only a controller")
	}
	return n.network.DialAs(ctx, n.Image(), address, principal, host)
}

// DialOut opens a plain connection on the node's network, to a host outside the cluster.
func (n *Node) DialOut(ctx context.Context, network, address string) (net.Conn, error) {
	return n.network.DialPlain(ctx, network, address)
}

// Users returns the users that the metadata holds.
func (n *Node) Users() auth.Directory {
	return userDirectory{func() *metadata.Image { return cmp.Or(n.latest.Load(), n.Image()) }}
}

// AllowsOnCluster reports whether the ACLs allow a principal at an IP address an operation on the
// cluster resource.
func (n *Node) AllowsOnCluster(principal, host string, operation kmsg.ACLOperation) bool {
	return n.Allows(principal, host, operation, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

// Allows is AllowsOnCluster for any resource.
func (n *Node) Allows(principal, host string, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	authorizer := access.NewAuthorizer(n.Settings())
	return authorizer == nil ||
		authorizer.Allows(n.Image().ACLs(), acl.Subject{Principal: principal, Host: host}, operation, kind, name)
}

// Accounts returns the users and administrators that the settings define.
func (n *Node) Accounts() auth.Accounts { return n.Authenticators()[0].Accounts() }

// checkStoredPasswords compares the users in the settings with those stored in the metadata. It can
// fail only on a lone broker. A cluster never stores a password for the user that its nodes log in as,
// and changes that password in the settings.
func (n *Node) checkStoredPasswords() error {
	const maxNamesInLog = 10
	accounts, directory := n.Accounts(), userDirectory{n.Image}
	if names := accounts.ReplacedUsers(directory); len(names) > 0 {
		n.logger.Warn("ignoring the passwords that the settings give these users, because they have stored ones: change those with minnow user password",
			"users", names[:min(len(names), maxNamesInLog)], "count", len(names))
	}
	if n.Settings().HasPeers() || len(n.Image().Brokers()) > 1 {
		return nil
	}
	return accounts.CheckNodePassword(n.Settings(), directory)
}

func (n *Node) reportUsers(context.Context) (any, error) {
	users := report.Users{Origins: make(map[string]string), MetadataOffset: n.Image().Offset()}
	for name, origin := range n.Accounts().Origins {
		users.Origins[name] = string(origin)
	}
	return users, nil
}

// userDirectory adapts the metadata to auth.Directory.
type userDirectory struct{ latest func() *metadata.Image }

func (d userDirectory) Secret() string { return fmt.Sprintf("%x", d.latest().Secret()) }

func (d userDirectory) ScramCredential(user, mechanism string) (sasl.Credential, bool) {
	kind := metadata.ScramSHA256
	if mechanism == sasl.ScramSHA512 {
		kind = metadata.ScramSHA512
	}
	stored, found := d.latest().ScramCredential(user, kind)
	return sasl.Credential(stored), found
}
