package clientcmd

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestAConfirmedActionIsRefusedIfWhatWasShownHasChanged(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.topics=t")
	produce := func() { s.with("a\nb\nc\n").ok("produce t") }
	recreate := func() {
		s.ok("topic delete t -y")
		s.ok("topic create t")
		produce()
	}
	consumeOne := func() { s.ok("consume t -g g -n 1") }
	produce()
	consumeOne()
	s.agreeingAfter(consumeOne).expect(cli.ExitFailure, "group reset g --to earliest", "went from 1 to 2 since it was shown")
	s.agreeingAfter(consumeOne).expect(cli.ExitFailure, "group delete g", "went from 2 to 3")
	s.ok("group describe g", "t 0 3")

	for _, line := range []string{"topic delete t", "topic truncate t --before latest", "topic alter t -p 2"} {
		s.agreeingAfter(recreate).expect(cli.ExitFailure, line, "deleted and created again")
	}
	s.agreeingAfter(func() { s.ok("topic alter t -c segment.ms=1h") }).expect(cli.ExitFailure, "topic alter t -p 2 -c segment.ms=2h", `to "3600000"`)
	s.agreeingAfter(produce).expect(cli.ExitFailure, "topic delete t", "went from 3 to 6")
	s.ok("topic list", "t 1 1 6")

	producer := s.client(kgo.TransactionalID("pay"), kgo.DefaultProduceTopic("t"))
	begin := func() {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), kgo.StringRecord("x")).FirstErr())
	}
	commit := func() { must(t, producer.EndTransaction(t.Context(), kgo.TryCommit)) }
	begin()
	s.agreeingAfter(func() { commit(); begin() }).expect(cli.ExitFailure, "transaction abort pay", "another is open now")
	commit()
}

func TestAPlanIsRefusedIfItsPartitionsMovedDuringTheQuestion(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 3, "minnow.topics=t:3:1")
	s.agreeingAfter(func() { s.ok("cluster drain 3 -y") }).expect(cli.ExitFailure, "cluster drain 3", "since the plan was made")
}

func TestDurationsAndSizesAreShownAsTheyWereUnderstood(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	s.ok("topic create t -c retention.ms=1week -c segment.bytes=64M --timeout 1minute", "retention.ms is 604800000 (7 days)", "segment.bytes is 67108864 (64 MiB)")
	s.with("a\n").ok("produce t")
	s.prints("consume t --from 2weeks", "a\n")
	s.expect(cli.ExitUsage, "topic truncate t --before 6M -y", "minutes or months")
	s.expect(cli.ExitUsage, "topic alter t -c retention.ms=6M", "minutes or months")
	s.expect(cli.ExitUsage, "health --wait 30", "needs a unit")
	s.typing("\n").expect(cli.ExitFailure, "topic alter t -c retention.ms=7", "keep only 7 ms", "has no unit", "nothing was changed")
	s.ok("topic alter t -c retention.ms=7", "retention.ms 604800000 (7 days) 7 (7 ms)")
}
