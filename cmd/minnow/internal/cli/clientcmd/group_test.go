package clientcmd

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestAGroupResumesAndIsResetAndDeleted(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t")
	s.with("a\nb\nc\nd\n").ok("produce t")
	s.prints("consume t -g billing -n 1", "a\n")
	s.prints("consume t -g billing -n 2 --follow", "b\nc\n")
	s.prints("group describe billing --json", `{"name":"billing","type":"classic","protocolType":"consumer","state":"Empty","assignor":"","coordinator":1,"memberCount":0,`+
		`"topics":["t"],"lag":1,"lagAtMost":false,"lagAtLeast":false,"topicLags":[{"topic":"t","lag":1,"lagAtMost":false}],"members":[],"offsets":[{"topic":"t","partition":0,"offset":3,"endOffset":4,"lag":1,"lagAtMost":false,"memberId":""}]}`+"\n")
	s.ok("group reset billing --to earliest --dry-run", "t 0 3 0 -3")
	s.expect(cli.ExitUsage, "group reset billing --to earliest", "pass --yes")
	s.ok("group reset billing --shift -2 -y", "t 0 3 1 -2")
	s.ok("group reset billing --shift 9223372036854775807 -y", "t 0 1 4 +3")
	s.ok("group reset billing --to -1 -y")
	s.prints("consume t -g billing", "d\n")
	s.prints("consume t -g billing", "")

	s.expect(cli.ExitNotFound, "group reset biling --to latest -y", `did you mean "billing"?`)
	s.expect(cli.ExitUsage, "group reset \x1b[2J$(x) -t t --to 2", `would create group "\x1b[2J$(x)"`)
	s.ok("group reset \x1b[2J$(x) -t t --to 2 -y")
	s.ok("group list", `\x1b[2J$(x) classic Empty 0 2 t billing classic Empty 0 0 t`)
	s.prints("__complete group describe ", "billing\n:4\n")
	s.prints("group delete billing \x1b[2J$(x) -y", `Deleted billing, \x1b[2J$(x).`+"\n")
	s.prints("group list --json", "[]\n")

	member := s.background("consume t -g late --follow --from -1")
	member.expectLine(t, "d")
	member.interrupt()
	if code, stderr := member.wait(); code != cli.ExitSuccess {
		t.Fatalf("exit %d, %s", code, stderr)
	}
	s.ok("group describe late", "t 0 4 4 0")
}

func TestGroupsOfEachProtocolShowTheirMembersAndAreSafeFromChange(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t")
	s.with("a\nb\n").ok("produce t")
	for name, options := range map[string][]kgo.Opt{
		"classic":  {kgo.ConsumerGroup("classic"), kgo.DisableAutoCommit()},
		"consumer": {kgo.ConsumerGroup("consumer"), kgo.DisableAutoCommit(), kgo.ServerSideBalancer()},
		"share":    {kgo.ShareGroup("share")},
	} {
		member := s.client(append(options, kgo.ConsumeTopics("t"), kgo.ClientID("worker"))...)
		s.eventually("group describe "+name, "worker@127.0.0.1 t:0")
		s.ok("group list", name+" "+name+" Stable 1")
		s.expect(cli.ExitFailure, "group reset "+name+" -t t --to 1 -y", `has members, such as "worker"`)
		s.expect(cli.ExitFailure, "group delete "+name+" -y", "has members")
		s.expect(cli.ExitFailure, "consume t -g "+name, "has members")
		member.Close()
		s.eventually("group describe "+name, "State: Empty")
		s.ok("group reset " + name + " -t t --to 1 -y")
		s.ok("group describe "+name, "t 0 1 2 1")
		s.ok("group delete " + name + " -y")
	}
}
