package datacmd

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/cli/clientcmd"
)

// operate runs minnow health or minnow loss against a node.
func (s *site) operate(id int32, wantCode int, arguments ...string) string {
	s.t.Helper()
	var out bytes.Buffer
	p := cli.Process{Arguments: append(arguments, "--bootstrap", s.nodes[id].Addr()), Stdout: &out, Stderr: &out}
	root := &cobra.Command{Use: "minnow"}
	root.AddCommand(clientcmd.Health(p), clientcmd.Loss(p))
	if code := cli.Run(s.ctx, p, root); code != wantCode {
		s.t.Fatalf("minnow %s: exit %d, want %d\n%s", strings.Join(arguments, " "), code, wantCode, &out)
	}
	return out.String()
}

func TestWhatARepairGivesUpShowsUntilItIsAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.topics", "orders")
	s.start(1)
	s.produce("orders", 0, 5)
	segment := filepath.Join(s.partitionDir(1, "orders", 0), "00000000000000000000.log")
	s.stop(1)
	s.must(os.Truncate(segment, 1200))
	s.minnow(cli.ExitSuccess, "check", "--repair", "--yes", "--data-dir", s.dir(1))
	s.start(1)
	s.wantText(s.operate(1, cli.ExitFailure, "health"), "degraded", "orders-0, offsets 3 to 4 (quarantine)", "minnow loss list")
	s.wantText(s.operate(1, cli.ExitSuccess, "loss", "list"), "orders", "3 to 4", "quarantine")

	s.operate(1, cli.ExitUsage, "loss", "acknowledge", "--yes")
	s.operate(1, cli.ExitUsage, "loss", "acknowledge", "--all")
	s.operate(1, cli.ExitNotFound, "loss", "acknowledge", "typo", "--yes")
	s.wantText(s.operate(1, cli.ExitSuccess, "loss", "acknowledge", s.nodes[1].Losses()[0].ID, "--yes"), "Acknowledged 1 lost range.")
	s.operate(1, cli.ExitSuccess, "health")
	s.wantText(s.operate(1, cli.ExitSuccess, "loss", "acknowledge", "--all"), "Nothing to acknowledge.")
}

func TestARepairIsTheWayOnWhenTheVolumeIsGoneForGood(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, "minnow.profile", "edge", "minnow.topics", "orders")
	s.start(1)
	s.produce("orders", 0, 5)
	s.stop(1)
	s.must(os.RemoveAll(filepath.Join(s.dir(1), "partitions")))
	s.wantText(s.minnow(cli.ExitFailure, "check", "--data-dir", s.dir(1)), "may not be mounted", "0 to 4")
	s.wantText(s.minnow(cli.ExitFailure, "metadata", "recover", "--yes", "--data-dir", s.dir(1)), "may not be mounted")
	s.minnow(cli.ExitUsage, "check", "--repair", "--data-dir", s.dir(1))
	if s.tryStart(1) == nil {
		t.Fatal("the broker started before anybody agreed to the loss")
	}
	s.minnow(cli.ExitSuccess, "check", "--repair", "--yes", "--data-dir", s.dir(1))
	s.start(1)
	s.produce("orders", 0, 1)
	s.wantOffsets("orders", 0, "[5]")
	s.wantText(s.operate(1, cli.ExitFailure, "health"), "orders-0, offsets 0 to 4 (missing_files)")
}
