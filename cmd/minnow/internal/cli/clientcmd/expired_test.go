package clientcmd

import (
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestARecordPastItsRetentionIsRefusedUnlessAllowed(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	s.ok("topic create t")
	const good, inSeconds, old = `{"value":"a"}` + "\n", `{"value":"b","timestamp":1700000000}` + "\n", `{"value":"c","timestamp":"2020-01-02T15:04:05Z"}` + "\n"
	s.expect(cli.ExitFailure, "produce t --json "+s.file(good+inSeconds), "line 2", "looks like seconds", "1700000000000", "--allow-expired", "(0 records written)")
	s.with(good+old+good).expect(cli.ExitFailure, "produce t --json", "line 2", "raise retention.ms", "(1 record written)")
	s.prints("consume t", "a\n")
	s.with(inSeconds).ok("produce t --json --allow-expired")
	s.prints("consume t", "a\nb\n")

	// These topics would keep the record.
	for topic, config := range map[string]string{"kept": "retention.ms=-1", "compacted": "cleanup.policy=compact", "stamped": "message.timestamp.type=LogAppendTime"} {
		s.ok("topic create " + topic + " --config " + config)
		s.with(old).ok("produce " + topic + " --json --key k")
	}
}
