package config

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Voter is an entry of controller.quorum.voters: one of the cluster's initial controllers.
type Voter struct {
	ID      int32
	Address string // HOST:PORT of its controller listener
}

// IsBroker reports whether this node keeps partitions and serves clients.
func (s *Settings) IsBroker() bool { return slices.Contains(ProcessRoles.Get(s), "broker") }

// IsController reports whether this node may vote on metadata.
func (s *Settings) IsController() bool { return slices.Contains(ProcessRoles.Get(s), "controller") }

// Voters returns controller.quorum.voters, which may be empty. A non-empty list includes
// this node if and only if this node is a controller.
func (s *Settings) Voters() []Voter { return slices.Clone(s.voters) }

// BootstrapPeers returns controller.quorum.bootstrap.servers without this node's own
// address. An alias of this node may remain.
func (s *Settings) BootstrapPeers() []string { return slices.Clone(s.bootstrapPeers) }

// HasPeers reports whether the settings name another node. If they do not, a node with an
// empty data directory starts a new cluster by itself.
func (s *Settings) HasPeers() bool {
	return len(s.bootstrapPeers) > 0 || slices.ContainsFunc(s.voters, func(v Voter) bool { return v.ID != s.NodeID() })
}

// ControllerListener returns the listener that this node should open for the
// quorum, which always has an advertised host. A controller with peers has one.
// A lone node has one only if it was configured, which lets its cluster grow.
func (s *Settings) ControllerListener() (Listener, bool) {
	if i := slices.IndexFunc(s.listeners, isControllerListener); i >= 0 {
		return s.listeners[i], true
	}
	return Listener{}, false
}

func isControllerListener(l Listener) bool { return l.Controller }

// InterBrokerListener returns the name of the listener on which brokers reach
// each other. It is empty on a node that is only a controller.
func (s *Settings) InterBrokerListener() string {
	if !s.IsBroker() {
		return ""
	}
	if name := InterBrokerListenerName.Get(s); name != "" {
		return strings.ToUpper(name)
	}
	if SecurityInterBrokerProtocol.IsSet(s) {
		return SecurityInterBrokerProtocol.Get(s)
	}
	forClients := slices.DeleteFunc(s.Listeners(), isControllerListener)
	return forClients[max(0, indexOfListener(forClients, "PLAINTEXT"))].Name
}

// FetchesFromNearestReplica reports whether consumers are sent to a replica in their rack
// (KIP-392).
func (s *Settings) FetchesFromNearestReplica() bool {
	return ReplicaSelectorClass.Get(s) == rackAwareSelector
}

func (s *Settings) resolveQuorum() error {
	for _, item := range ControllerQuorumVoters.Get(s) {
		id, address, _ := strings.Cut(item, "@")
		number, ok := kindInt.parse(id)
		host, port, err := splitAddress(address)
		if !ok || number.integer < 0 || err != nil || host == "" {
			return keyErrorf(ControllerQuorumVoters, "%s has %s, which is not ID@HOST:PORT", ControllerQuorumVoters, quote(item))
		}
		voter := Voter{int32(number.integer), net.JoinHostPort(host, strconv.Itoa(port))}
		if slices.ContainsFunc(s.voters, func(other Voter) bool { return other.ID == voter.ID || other.Address == voter.Address }) {
			return keyErrorf(ControllerQuorumVoters, "%s has the id or the address of %s twice", ControllerQuorumVoters, quote(item))
		}
		s.voters = append(s.voters, voter)
	}
	for _, item := range ControllerQuorumBootstrapServers.Get(s) {
		host, port, err := splitAddress(item)
		if err != nil || host == "" {
			return keyErrorf(ControllerQuorumBootstrapServers, "%s has %s, which is not HOST:PORT", ControllerQuorumBootstrapServers, quote(item))
		}
		if !s.isOwnControllerAddress(host, port) {
			s.bootstrapPeers = append(s.bootstrapPeers, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	if err := s.checkRoles(); err != nil {
		return err
	}
	s.advertiseToPeers()
	return nil
}

func (s *Settings) isOwnControllerAddress(host string, port int) bool {
	own, ok := s.ControllerListener()
	if !ok || port != own.Port && port != own.AdvertisedPort {
		return false
	}
	names := []string{own.Host, own.AdvertisedHost}
	switch {
	case isWildcard(own.Host):
		names = append(names, "localhost", "127.0.0.1", "::1", hostName())
	case slices.Contains([]string{"localhost", "127.0.0.1"}, own.Host):
		names = append(names, "localhost", "127.0.0.1")
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, host) })
}

func (s *Settings) ownVoter() (Voter, bool) {
	if i := slices.IndexFunc(s.voters, func(v Voter) bool { return v.ID == s.NodeID() }); i >= 0 {
		return s.voters[i], true
	}
	return Voter{}, false
}

func (s *Settings) checkRoles() error {
	_, isVoter := s.ownVoter()
	controller, hasListener := s.ControllerListener()
	switch {
	case s.IsController() && len(s.voters) > 0 && !isVoter:
		return keyErrorf(ControllerQuorumVoters, "%s lacks this node, %d: add it, set process.roles=broker, or join with %s instead",
			ControllerQuorumVoters, s.NodeID(), ControllerQuorumBootstrapServers)
	case s.IsController() && s.HasPeers() && !hasListener:
		return keyErrorf(Listeners, "a controller with peers needs a listener for them: add one named in %s, such as CONTROLLER://:9093, to listeners", ControllerListenerNames)
	case !s.IsController() && isVoter:
		return keyErrorf(ProcessRoles, "node %d is in %s, so process.roles must include controller", s.NodeID(), ControllerQuorumVoters)
	case !s.IsController() && hasListener:
		return keyErrorf(Listeners, "listeners has the controller listener %s, but process.roles does not include controller", controller.Name)
	case !s.IsController() && !s.HasPeers():
		return keyErrorf(ProcessRoles, "a node that is only a broker needs %s or %s", ControllerQuorumVoters, ControllerQuorumBootstrapServers)
	}
	if name := s.InterBrokerListener(); name != "" {
		if i := indexOfListener(s.listeners, name); i < 0 || s.listeners[i].Controller {
			key := InterBrokerListenerName
			if key.Get(s) == "" {
				key = SecurityInterBrokerProtocol
			}
			return keyErrorf(key, "%s is %s, which is not one of the listeners for clients", key, quote(name))
		}
	}
	return nil
}

// advertiseToPeers gives an advertised host to each wildcard listener that other nodes must reach.
func (s *Settings) advertiseToPeers() {
	voter, isVoter := s.ownVoter()
	for i := range s.listeners {
		switch l := &s.listeners[i]; {
		case l.AdvertisedHost != "":
		case l.Controller && isVoter:
			l.AdvertisedHost, _, _ = splitAddress(voter.Address)
		case l.Controller || s.HasPeers():
			l.AdvertisedHost = hostName()
		}
	}
}

func hostName() string {
	if name, err := os.Hostname(); err == nil && name != "" {
		return name
	}
	return "localhost"
}

// clusterReplicationFactor is how many replicas a topic gets by default in a cluster.
// Kafka's default of one would lose acknowledged records with any single disk.
const clusterReplicationFactor = 3

// ReplicationFactorFor returns the default replication factor for a cluster with the given
// number of registered brokers.
func (s *Settings) ReplicationFactorFor(brokers int) int {
	if s.isStatic(string(DefaultReplicationFactor)) {
		return int(DefaultReplicationFactor.Get(s))
	}
	return max(1, min(brokers, clusterReplicationFactor))
}

// CapsReplicationFactor reports whether a replication factor above the number of brokers is
// lowered instead of refused. With several brokers that happens only if the user set the
// key or the dev profile explicitly, even if the cluster began as a single broker.
func (s *Settings) CapsReplicationFactor(brokers int) bool {
	isAskedFor := s.isStatic(string(CapReplicationFactor)) || s.isStatic(string(Profile)) && Profile.Get(s) == "dev"
	return CapReplicationFactor.Get(s) && (brokers <= 1 || isAskedFor)
}
