package coord

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/protocol/errcode"
)

// testJournal commits only when told to.
type testJournal struct {
	mu         sync.Mutex
	records    []Record
	committed  int64
	waiters    map[int64][]func(error)
	appendErr  error
	replayGate chan struct{}
}

func (j *testJournal) Replay(apply func(Record) error) (int64, error) {
	if j.replayGate != nil {
		<-j.replayGate
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, record := range j.records {
		if err := apply(record); err != nil {
			return 0, err
		}
	}
	return int64(len(j.records)), nil
}

func (j *testJournal) Append(records []Record, _ time.Time) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.appendErr != nil {
		return 0, j.appendErr
	}
	j.records = append(j.records, records...)
	return int64(len(j.records)), nil
}

func (j *testJournal) Await(end int64, done func(error)) {
	j.mu.Lock()
	if end <= j.committed {
		j.mu.Unlock()
		done(nil)
		return
	}
	if j.waiters == nil {
		j.waiters = map[int64][]func(error){}
	}
	j.waiters[end] = append(j.waiters[end], done)
	j.mu.Unlock()
}

// finishWaits ends every wait, by a commit or with err.
func (j *testJournal) finishWaits(err error) {
	j.mu.Lock()
	waiters := j.waiters
	j.waiters = nil
	if err == nil {
		j.committed = int64(len(j.records))
	}
	j.mu.Unlock()
	for _, callbacks := range waiters {
		for _, done := range callbacks {
			done(err)
		}
	}
	synctest.Wait()
}

func (j *testJournal) failAppends(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.appendErr = err
}

type wordOutput = Output[string]

// request is a test's request to a wordMachine.
type request = func(*wordMachine, Time, Ticket[string]) wordOutput

func add(word string) request {
	return func(_ *wordMachine, _ Time, ticket Ticket[string]) wordOutput {
		return wordOutput{Records: []Record{{Value: []byte(word)}}, Replies: []Reply{ticket.With("added")}}
	}
}

func addLater(delay time.Duration) request {
	return func(m *wordMachine, now Time, ticket Ticket[string]) wordOutput {
		m.parked, m.due = ticket, now.Monotonic.Add(delay)
		return wordOutput{}
	}
}

// write adds a word with no reply, and asks for effects.
func write(word string, effects ...string) Operation[*wordMachine, string] {
	return func(*wordMachine, Time) wordOutput {
		return wordOutput{Records: []Record{{Value: []byte(word)}}, Effects: effects}
	}
}

func read(m *wordMachine, _ Time, ticket Ticket[string]) (output wordOutput) {
	output.Reply(ticket.With(strings.Join(m.words, " ")))
	return output
}

func heartbeat(m *wordMachine, _ Time, ticket Ticket[string]) (output wordOutput) {
	output.ReplyNow(ticket.With(fmt.Sprint(m.refusals)))
	return output
}

// wordMachine keeps a list of words, and answers with all of them.
type wordMachine struct {
	words    []string
	refusals int
	parked   Ticket[string]
	due      time.Time
}

func (m *wordMachine) Apply(record Record) error {
	m.words = append(m.words, string(record.Value))
	return nil
}

func newWordMachine() *wordMachine { return &wordMachine{} }

func (m *wordMachine) Loaded(Time, int32) wordOutput { return wordOutput{} }

func (m *wordMachine) Refused(Time, []Record, error) wordOutput {
	m.refusals++
	return wordOutput{}
}

func (m *wordMachine) Deadline() time.Time { return m.due }

func (m *wordMachine) Tick(now Time) wordOutput {
	m.due = time.Time{}
	return add("late")(m, now, m.parked)
}

type fixture struct {
	*Runtime[*wordMachine, string]
	t       *testing.T
	journal *testJournal
}

func withRuntime(t *testing.T, test func(t *testing.T, f fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		journal := &testJournal{}
		runtime := Start(Config[*wordMachine, string]{
			Journal:    journal,
			NewMachine: newWordMachine,
			Perform: func(_ context.Context, effect string) Operation[*wordMachine, string] {
				return write("after-" + effect)
			},
		})
		defer runtime.Close()
		synctest.Wait()
		test(t, fixture{runtime, t, journal})
	})
}

// send starts a call, and returns when it has ended or is waiting.
func (f fixture) send(message request) chan outcome {
	results := make(chan outcome, 1)
	go func() {
		response, err := Call(f.t.Context(), f.Runtime, message)
		results <- outcome{response: response, err: err}
	}()
	synctest.Wait()
	return results
}

func (f fixture) want(results chan outcome, response string, code int16) {
	f.t.Helper()
	if got := <-results; got.response != response || errcode.Of(got.err) != code {
		f.t.Fatalf("got %v, %v; want %v, %s", got.response, got.err, response, errcode.Name(code))
	}
}

func TestWritesAndReadsWaitForTheCommitButHeartbeatsDoNot(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		written, seen := f.send(add("a")), f.send(read)
		f.want(f.send(heartbeat), "0", errcode.None)
		if len(written)+len(seen) > 0 {
			t.Fatal("a reply left before the commit")
		}
		f.journal.finishWaits(nil)
		f.want(written, "added", errcode.None)
		f.want(seen, "a", errcode.None)
	})
}

func TestFailedReplyWaitsForTheCommitAndBecomesTheError(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		f.Tell(write("a"))
		failed := f.send(func(_ *wordMachine, _ Time, ticket Ticket[string]) wordOutput {
			return wordOutput{Replies: []Reply{ticket.Fail(errcode.New(errcode.InvalidRequest, "no"))}}
		})
		if len(failed) > 0 {
			t.Fatal("the error left before the commit")
		}
		f.journal.finishWaits(nil)
		f.want(failed, "", errcode.InvalidRequest)
	})
}

func TestEffectsWaitForTheCommitAndReportBack(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		f.Tell(write("a", "a"))
		before := f.send(read)
		f.journal.finishWaits(nil)
		f.want(before, "a", errcode.None)
		f.journal.finishWaits(nil)
		f.want(f.send(read), "a after-a", errcode.None)
	})
}

func TestCommitTimeoutFailsOnlyTheReply(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		f.want(f.send(add("a")), "", errcode.RequestTimedOut)
		f.journal.finishWaits(nil)
		f.want(f.send(read), "a", errcode.None)
	})
}

func TestStalledCommitsHoldNoRepliesAndBoundedWrites(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		for range 10 * maxStalledSteps {
			f.want(f.send(add("a")), "", errcode.RequestTimedOut)
			f.want(f.send(read), "", errcode.RequestTimedOut)
		}
		if held, awaited := len(f.current.outbox.held), len(f.journal.waiters); held > 0 || awaited != maxStalledSteps {
			t.Errorf("%d outputs are held, and the journal has %d waiters", held, awaited)
		}
		f.journal.finishWaits(nil)
		added := f.send(add("b"))
		f.journal.finishWaits(nil)
		f.want(added, "added", errcode.None)
	})
}

func TestParkedRequestOutlastsTheCommitTimeout(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		parked := f.send(addLater(time.Minute))
		<-time.After(time.Minute)
		synctest.Wait()
		f.journal.finishWaits(nil)
		f.want(parked, "added", errcode.None)
	})
}

func TestRefusedRecordsAreNotApplied(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		f.journal.failAppends(errcode.New(errcode.NotEnoughReplicas, "too few"))
		f.want(f.send(add("a")), "", errcode.NotEnoughReplicas)
		f.want(f.send(read), "", errcode.None)
		f.want(f.send(heartbeat), "1", errcode.None)
	})
}

func TestFailedAppendReloadsTheMachine(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		held, parked := f.send(add("a")), f.send(addLater(time.Hour))
		f.journal.failAppends(errors.New("disk on fire"))
		f.want(f.send(add("b")), "", errcode.NotCoordinator)
		f.want(held, "", errcode.NotCoordinator)
		f.want(parked, "", errcode.NotCoordinator)
		f.journal.finishWaits(nil)
		f.want(f.send(read), "a", errcode.None)
	})
}

func TestLostEpochFailsHeldRepliesAndDropsEffects(t *testing.T) {
	withRuntime(t, func(t *testing.T, f fixture) {
		f.Tell(write("a", "a"))
		held := f.send(add("b"))
		f.journal.finishWaits(errcode.New(errcode.NotLeaderForPartition, "moved"))
		f.want(held, "", errcode.NotCoordinator)
		f.journal.finishWaits(nil)
		f.want(f.send(read), "a b", errcode.None)
	})
}

func TestShardAnswersByItsStateOfLoading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shards := NewShards(Config[*wordMachine, string]{NewMachine: newWordMachine})
		defer shards.Close()
		want := func(response string, code int16) {
			t.Helper()
			got, err := Call(t.Context(), shards.Runtime(7), read)
			if got != response || errcode.Of(err) != code {
				t.Fatalf("got %v, %v; want %v, %s", got, err, response, errcode.Name(code))
			}
		}
		want("", errcode.NotCoordinator)

		journal := &testJournal{records: []Record{{Value: []byte("old")}}, committed: 2, replayGate: make(chan struct{})}
		shards.Lead(7, 0, journal)
		want("", errcode.CoordinatorLoadInProgress)
		shards.TellAll(write("told"))
		close(journal.replayGate)
		synctest.Wait()
		want("old told", errcode.None)
		if led := shards.Led(); !slices.Equal(led, []int32{7}) {
			t.Fatalf("leads %v", led)
		}

		shards.Resign(7)
		want("", errcode.NotCoordinator)
	})
}

func TestPartitionForFollowsJavasHash(t *testing.T) {
	for key, want := range map[string]int32{
		"":                   0,
		"hello":              22, // 99162322
		"my-group":           12, // -1906497762
		"polygenelubricants": 0,  // the lowest int32, which has no absolute value
		"😀":                  49, // 1772899, from two UTF-16 units
	} {
		if got := PartitionFor(key, 50); got != want {
			t.Errorf("PartitionFor(%q) = %d, want %d", key, got, want)
		}
	}
}
