package clientcmd

import (
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestAnUncleanElectionNeedsConsentAndLeavesServedPartitionsAlone(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	s.ok("topic create t")
	s.expect(cli.ExitUsage, "cluster elect-unclean", "--yes")
	s.expect(cli.ExitNotFound, "cluster elect-unclean nothing -y", "nothing")
	s.prints("cluster elect-unclean t -y", "No partition needs an unclean election.\n")
}
