package groupcoord

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *scene) txnCommit(line string, verify Verifier) string {
	request, _ := s.clients.request(parseCommand(s.t, line), s.topics).(*kmsg.TxnOffsetCommitRequest)
	return formatResponse(s.service.TxnOffsetCommit(s.t.Context(), request, verify))
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want it to contain %q", got, want)
	}
}

func TestUnverifiedTransactionWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		got := s.txnCommit("txn-commit a orders/0@1 missing/0@1", func(context.Context, int32) error {
			return &errcode.Error{Code: errcode.InvalidTxnState}
		})
		wantText(t, got, "missing 0:UNKNOWN_TOPIC_OR_PARTITION | orders 0:INVALID_TXN_STATE")
		if s.journal.end != 0 {
			t.Errorf("%d records were written", s.journal.end)
		}
	})
}

func TestMarkerThatOvertakesACommitLeavesNothingPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		ended := false
		got := s.txnCommit("txn-commit a orders/0@1", func(ctx context.Context, partition int32) error {
			if ended {
				return &errcode.Error{Code: errcode.InvalidTxnState}
			}
			ended = true
			return s.service.EndTransaction(ctx, partition, 1, 0, coord.Marker{})
		})
		wantText(t, got, "orders 0:INVALID_TXN_STATE")
		wantText(t, s.play("fetch a stable=yes orders/0\n"), "orders 0@-1\n")
	})
}

func TestMarkerOfAnotherLeaderThatOvertakesACommitLeavesNothingPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		ended := false
		got := s.txnCommit("txn-commit a orders/0@1", func(_ context.Context, partition int32) error {
			if ended {
				return &errcode.Error{Code: errcode.InvalidTxnState}
			}
			ended = true
			s.service.Shards().Resign(partition)
			synctest.Wait()
			_, err := s.journal.Append([]coord.Record{{Transaction: &coord.Transaction{ProducerID: 1, Marker: &coord.Marker{}}}}, time.Now())
			s.service.Shards().Lead(partition, 3, s.journal)
			synctest.Wait()
			return err
		})
		wantText(t, got, "orders 0:INVALID_TXN_STATE")
		wantText(t, s.play("fetch a stable=yes orders/0\n"), "orders 0@-1\n")
	})
}

func TestCommitGivesUpOnEndlessMarkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		got := s.txnCommit("txn-commit a orders/0@1", func(ctx context.Context, partition int32) error {
			return s.service.EndTransaction(ctx, partition, 1, 0, coord.Marker{})
		})
		wantText(t, got, "orders 0:COORDINATOR_NOT_AVAILABLE")
	})
}

func TestGroupsLiveInThePartitionOfTheirJavaHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.topics.delete(metadata.OffsetsTopic)
		wantText(t, s.play("commit a orders/0@1\n"), "0:NOT_COORDINATOR")

		// In Java "2".hashCode() is 50, and "3".hashCode() is 51.
		s.topics.create(metadata.OffsetsTopic, 50)
		wantText(t, s.play("commit a group=2 orders/0@1\n"), "0:ok")
		wantText(t, s.play("commit a group=3 orders/0@1\n"), "0:NOT_COORDINATOR")
		wantText(t, s.play("delete-groups a 3 2\n"), `"3" NOT_COORDINATOR | "2" ok`)
	})
}

func TestGroupIDTooLongForARecordIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		for _, line := range []string{"join a", "commit a orders/0@1", "txn-commit a orders/0@1"} {
			request := s.clients.request(parseCommand(t, line+" group="+strings.Repeat("g", maxStringBytes+1)), s.topics)
			wantText(t, formatResponse(serve(t.Context(), s.service, coord.Client{}, request)), "INVALID_GROUP_ID")
		}
	})
}

func TestFullPartitionMakesNoMoreGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.config.MaxGroups = 1
		s.restart()
		wantText(t, s.play("commit a orders/0@1\n"), "0:ok")
		wantText(t, s.play("commit b group=other orders/0@1\n"), "0:POLICY_VIOLATION")
		wantText(t, s.play("join b\n"), "join POLICY_VIOLATION")
		wantText(t, s.play("commit a orders/0@2\n"), "0:ok")
	})
}

func TestExpiryOfManyGroupsTakesSeveralBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		s.play("restart batch-bytes=2000\n")
		for i := range 300 {
			s.play(fmt.Sprintf("commit a group=g%d orders/0,1,2@1\n", i))
		}
		got := s.play("age 168h\nexpire\nlist a\n")
		if batches, tombstones := strings.Count(got, "+"), strings.Count(got, "deleted"); batches < 2 || tombstones != 300*4 {
			t.Errorf("%d tombstones in %d batches, want %d in several", tombstones, batches, 300*4)
		}
		wantText(t, got, "a: list ok\n")
	})
}

func TestRemovalIsLoggedBeforeWhatItCauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		s := newScene(t)
		s.play("join a\nwait 3s\nsync a\n")
		s.logger = slog.New(slog.NewTextHandler(&log, nil))
		s.play("restart\nleave a\n")
		if !regexp.MustCompile(`(?s)member removed.*it left.*is rebalancing.*is empty`).MatchString(log.String()) {
			t.Errorf("the log has:\n%s", &log)
		}
	})
}

func TestCheckingAShareGroupMayCreateIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		check := func(group string, create bool) string {
			empty, err := s.service.CheckShareGroup(t.Context(), group, create)
			return fmt.Sprint(empty, " ", formatCode(errcode.Of(err)))
		}
		wantText(t, check("", true), "INVALID_GROUP_ID")
		wantText(t, check("g", false), "GROUP_ID_NOT_FOUND")
		wantText(t, check("g", true), "true ok")
		s.play("restart\ncommit b group=classic orders/0@1\n")
		wantText(t, check("g", false), "true ok")
		wantText(t, check("classic", true), "GROUP_ID_NOT_FOUND")
		s.play("share-join a\nrefuse-writes\n")
		wantText(t, check("g", true), "false ok")
		wantText(t, check("new", true), "COORDINATOR_NOT_AVAILABLE")
	})
}

func TestMemberIDsEndInARandomUUID(t *testing.T) {
	first, second := randomUUID(), randomUUID()
	if !regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`).MatchString(first) || first == second {
		t.Errorf("got %s and %s", first, second)
	}
}

func TestHostsAreWrittenAsJavaDoes(t *testing.T) {
	for host, want := range map[string]string{
		"127.0.0.1":        "/127.0.0.1",
		"::ffff:127.0.0.1": "/127.0.0.1",
		"::1":              "/0:0:0:0:0:0:0:1",
		"2001:db8::a0":     "/2001:db8:0:0:0:0:0:a0",
		"pipe":             "/pipe",
	} {
		if got := formatHost(host); got != want {
			t.Errorf("formatHost(%q) = %q, want %q", host, got, want)
		}
	}
}
