package registry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/registrytest"
	"github.com/minnow/minnow/protocol/errcode"
)

var subjects = []string{"A", "B", "C", ":.c:A", ":.c:B"}

func randomRequest(random *rand.Rand) (line string, body any) {
	subject := subjects[random.IntN(len(subjects))]
	switch version := 1 + random.IntN(4); random.IntN(12) {
	case 0:
		return "DELETE /subjects/" + subject, nil
	case 1, 2:
		return "DELETE /subjects/" + subject + "?permanent=true", nil
	case 3, 4:
		return fmt.Sprintf("DELETE /subjects/%s/versions/%d?permanent=%t", subject, version, random.IntN(2) == 0), nil
	case 5:
		return "PUT /config/" + subject, `{"compatibility":"NONE"}`
	case 6:
		return "PUT /mode/" + subject + "?force=true", []string{`{"mode":"IMPORT"}`, `{"mode":"READWRITE"}`}[random.IntN(2)]
	case 7:
		return "POST /subjects/" + subject + "/versions", imported{record("A", random.IntN(4)), 1000 + random.Int32N(4), int32(version)}
	case 8:
		return "POST /subjects/" + subject + "/versions", wrapper("W", "A")
	}
	return "POST /subjects/" + subject + "/versions", record("A", random.IntN(4))
}

// dump returns all that can be read.
func (r *tester) dump() string {
	lines := []string{"GET /contexts", "GET /schemas?subjectPrefix=:*:&deleted=true"}
	for _, subject := range subjects {
		lines = append(lines, "GET /config/"+subject, "GET /mode/"+subject, "GET /subjects/"+subject+"/versions/1/referencedby?deleted=true")
	}
	for id := range 8 {
		lines = append(lines, fmt.Sprintf("GET /schemas/ids/%d?fetchMaxId=true", id), fmt.Sprintf("GET /schemas/ids/%d?fetchMaxId=true", 1000+id))
	}
	var all strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&all, "%s: %s\n", line, r.send(line, nil).Body)
	}
	return all.String()
}

// compacted returns a journal in which compaction has come as far as a record.
func compacted(records []coord.Record, upTo int) *registrytest.Journal {
	last := make(map[string]int)
	for i, record := range records {
		last[string(record.Key)] = i
	}
	journal := new(registrytest.Journal)
	for i, record := range records {
		if i >= upTo || last[string(record.Key)] == i && record.Value != nil {
			_, _ = journal.Append([]coord.Record{record}, time.Time{})
		}
	}
	return journal
}

func TestAReplayGivesTheLiveStateHoweverFarCompactionHasCome(t *testing.T) {
	for seed := range uint64(20) {
		random, live := rand.New(rand.NewPCG(seed, 0)), start(t, registry.Options{})
		guids := make(map[string]string)
		for range 10 {
			for range 20 {
				line, body := randomRequest(random)
				var added registry.Version
				response := live.send(line, body)
				// Only an import may give an id that was deleted to another schema.
				if _, isImport := body.(imported); json.Unmarshal(response.Body, &added) == nil && added.ID != 0 {
					key := fmt.Sprint(strings.Contains(line, ":.c:"), added.ID)
					if known := guids[key]; known != "" && known != added.GUID && !isImport {
						t.Fatalf("seed %d: the id %d went to two schemas", seed, added.ID)
					}
					guids[key] = added.GUID
				}
			}
			records := live.journal.Records()
			replayed := load(t, compacted(records, random.IntN(len(records)+1)), registry.Options{})
			if got, want := replayed.dump(), live.dump(); got != want {
				t.Fatalf("seed %d: replayed\n%s\nlive\n%s", seed, got, want)
			}
			live = replayed
		}
	}
}

func TestALogThatLacksRecordsLosesOnlyThoseAndUsesNoIDAgain(t *testing.T) {
	r := start(t, registry.Options{})
	r.register("kept", record("Kept", 1))
	r.register("lost", record("Lost", 1))
	damaged := new(registrytest.Journal)
	_, _ = damaged.Append(slices.DeleteFunc(r.journal.Records(), func(record coord.Record) bool {
		return strings.Contains(string(record.Value), "Lost") || strings.Contains(string(record.Key), "CONTEXT")
	}), time.Time{})
	r = load(t, damaged, registry.Options{})
	r.gives("GET /subjects", `["kept"]`)
	if got := r.register("new", record("New", 1)); got.ID != 3 {
		t.Errorf("got the id %d", got.ID)
	}
}

// faultyJournal commits and fails as a test says.
type faultyJournal struct {
	registrytest.Journal
	appendErr error
	// isWritten says that an append which fails has reached the log all the same.
	isWritten bool
	isStalled bool
}

func (j *faultyJournal) Append(records []coord.Record, now time.Time) (end int64, err error) {
	if j.appendErr == nil || j.isWritten {
		end, _ = j.Journal.Append(records, now)
	}
	return end, j.appendErr
}

func (j *faultyJournal) Await(_ int64, done func(error)) {
	if !j.isStalled {
		done(nil)
	}
}

func TestNoReplyShowsWhatIsNotCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := registry.NewStore(&faultyJournal{isStalled: true}, registry.Options{Limits: registry.LimitsFor(0)})
		// The repeat and the read write nothing, but have seen the first request's records.
		for i, line := range []string{"POST /subjects/s/versions", "POST /subjects/s/versions", "GET /schemas/ids/1"} {
			want := []error{registry.ErrOutcomeUnknown, registry.ErrNotApplied, registry.ErrNotApplied}[i]
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			if response, err := store.Serve(ctx, requestOf(line, record("R", 1))); !errors.Is(err, want) {
				t.Errorf("%s: got %s, %v; want %v", line, response.Body, err, want)
			}
			cancel()
		}
	})
}

func TestTheStateFollowsTheLogAfterAFailedAppend(t *testing.T) {
	journal := &faultyJournal{appendErr: errcode.New(errcode.NotEnoughReplicas, "too few")}
	store := registry.NewStore(journal, registry.Options{Limits: registry.LimitsFor(0)})
	r := &tester{TB: t, backend: registrytest.Backend{Store: store}}
	if _, err := store.Serve(t.Context(), requestOf("POST /subjects/refused/versions", record("A", 1))); !errors.Is(err, registry.ErrNotApplied) {
		t.Error("a refusal gives", err)
	}
	journal.appendErr, journal.isWritten = errors.New("I/O error"), true
	if _, err := store.Serve(t.Context(), requestOf("POST /subjects/written/versions", record("B", 1))); !errors.Is(err, registry.ErrOutcomeUnknown) {
		t.Error("a failure gives", err)
	}
	journal.appendErr = nil
	r.gives("GET /subjects", `["written"]`)
	if got := r.register("next", record("C", 1)); got.ID != 2 {
		t.Errorf("got the id %d", got.ID)
	}
}
