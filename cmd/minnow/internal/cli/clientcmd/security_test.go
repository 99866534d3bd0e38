package clientcmd

import (
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/security/localca"
)

// closedAddress refuses connections until the test ends: its port belongs to the
// near end of one.
func closedAddress(t *testing.T) string {
	conn, err := net.Dial("tcp", silentAddress(t))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

func silentAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestAWrongAddressIsExplained(t *testing.T) {
	t.Parallel()
	s, closed := startCluster(t, 1), closedAddress(t)
	// With this timeout, only an immediate failure ends in time.
	s.expect(cli.ExitUnavailable, "topic list --timeout 15m -b "+closed, "no broker answers at "+closed, "--bootstrap")
	s.expect(cli.ExitUnavailable, "health --wait 200ms -b "+closed, "no broker answers")
	s.expect(cli.ExitUnavailable, "topic list --timeout 100ms -b "+silentAddress(t), "no answer from", "--timeout")
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	s.expect(cli.ExitUnavailable, "topic list -b "+web.Listener.Addr().String(), "not a Kafka listener")
	s.ok("topic list --bootstrap-server " + closed + "," + s.cluster.Addrs()[0])
	s.expect(cli.ExitUnavailable, "topic list --tls", "leave out the TLS flags")
	s.expect(cli.ExitDenied, "topic list --user a:b", "leave out --user")
}

func TestAWrongAdvertisedAddressIsExplained(t *testing.T) {
	t.Parallel()
	closed := closedAddress(t)
	s := startCluster(t, 1, "minnow.advertise="+closed, "minnow.topics=t")
	s.expect(cli.ExitFailure, "health --timeout 1s", "unhealthy", "does not answer at "+closed)
	s.expect(cli.ExitUnavailable, "consume t --timeout 1s", "does not answer at "+closed, "advertised.listeners")
}

func TestTLSWorksByFlagsOrFileAndEachMistakeNamesItsFlag(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	_, err := localca.Write(directory, localca.Request{Clients: []string{"alice"}, Lifetime: time.Hour})
	must(t, err)
	authority, alice := filepath.Join(directory, localca.AuthorityFile), filepath.Join(directory, "alice.pem")
	s := startCluster(t, 1, "listeners=SSL://127.0.0.1:0", "ssl.client.auth=required",
		"ssl.keystore.location="+filepath.Join(directory, localca.BrokerFile), "ssl.truststore.location="+authority)
	s.expect(cli.ExitUnavailable, "health", "pass --tls")
	s.expect(cli.ExitDenied, "health --tls", "--tls-ca")
	s.expect(cli.ExitDenied, "health --tls-ca "+authority, "--tls-cert")
	s.ok("health --tls-ca "+authority+" --tls-cert "+alice, "healthy")
	s.ok("health --tls-ca "+authority+" --tls-cert "+alice+" --tls-key "+directory+"/./alice.pem", "healthy")
	s.ok("health --command-config " + s.file(filepath.ToSlash("security.protocol=SSL\r\nacks=all\r\nssl.truststore.type=PEM\r\n"+
		"ssl.truststore.location="+authority+"\r\nssl.keystore.location="+alice)))
}

func TestUsersAndACLsDecideWhoMayDoWhat(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.users=admin:secret", "super.users=User:admin", "minnow.topics=orders,other", "connection.failed.authentication.delay.ms=0",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	s.expect(cli.ExitDenied, "topic list", "pass --user")
	s.expect(cli.ExitDenied, "topic list -u admin:wrong", "refused the login")
	s.typing("secret\n").ok("topic list -u admin", "Password of admin")
	s.environment = append(s.environment, "MINNOW_CLIENT_USER=admin:secret")

	s.with("one\r\n").ok("user create alice")
	s.with("two\n").expect(cli.ExitFailure, "user create alice", "minnow user password alice")
	s.with("two\n").expect(cli.ExitNotFound, "user password alcie")
	s.with("two\n").ok("user password alice --scram scram-sha-512")
	s.prints("user list --json", `[{"name":"alice","credentials":[{"mechanism":"SCRAM-SHA-512","iterations":4096}]}]`+"\n")
	s.expect(cli.ExitDenied, "topic list -u alice:one")

	const alice = " -u alice:two --mechanism SCRAM-SHA-512"
	s.expect(cli.ExitDenied, "consume orders"+alice, "no ACL allows")
	s.expect(cli.ExitDenied, "group describe billing"+alice, "no ACL allows")
	s.ok("acl create --principal alice --producer --consumer --topic ord --group bill --prefixed", "Created 5 ACLs")
	s.with("a\n").ok("produce orders" + alice)
	s.prints("consume orders -g billing"+alice, "a\n")
	if topics := decode[[]admin.Topic](s, "topic list"+alice); len(topics) != 1 || topics[0].Bytes != nil || *topics[0].Records != 1 {
		t.Errorf("alice sees %+v", topics)
	}
	s.ok("health"+alice, "healthy")
	s.ok("cluster status" + alice)
	s.expect(cli.ExitDenied, "topic delete orders -y"+alice)

	s.prints("acl list --topic orders -o READ --json",
		`[{"principal":"User:alice","host":"*","permission":"allow","operation":"read","resourceType":"topic","resourceName":"ord","pattern":"prefixed"}]`+"\n")
	s.expect(cli.ExitUsage, "acl list -o fly", "choose one of all, read")
	s.expect(cli.ExitNotFound, "acl delete --topic orders -y", "no ACL matches")
	s.agreeingAfter(func() { s.ok("acl create --principal alice --cluster -o DescribeConfigs --deny") }).ok("acl delete --principal alice", "Deleted 5 ACLs")
	s.ok("acl list", "HOST User:alice deny describe-configs cluster kafka-cluster literal *")
	s.ok("user delete alice -y")
	s.expect(cli.ExitDenied, "topic list"+alice)
}

func TestAUserOfTheSettingsGetsANewPasswordButIsNotDeleted(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.users=admin:secret\nalice:old", "connection.failed.authentication.delay.ms=0")
	s.expect(cli.ExitFailure, "user delete alice -y --if-exists -u admin:secret", "remove it there and restart")
	s.with("new\n").ok("user password alice -u admin:secret", "Changed")
	s.expect(cli.ExitDenied, "topic list -u alice:old --mechanism PLAIN")
	s.ok("topic list -u alice:new --mechanism PLAIN")
}

func TestACLCreateRefusesWhatCannotMatch(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "super.users=User:ANONYMOUS", "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	for flags, cause := range map[string]string{
		"--principal alice --topic orders,secrets":          "not a list",
		"--principal alice --topic orders --host localhost": "IP address",
		"--principal user:alice --topic orders":             "begin with User:",
		"--principal alice --transactional-id a":            "no request needs READ",
	} {
		s.expect(cli.ExitUsage, "acl create --deny -o read "+flags, cause)
	}
	s.prints("acl list --json", "[]\n")
	s.ok("acl create --principal alice -o read -o write --topic orders\u200b --group billing", "topic orders literal", "Created 3 ACLs")
}
