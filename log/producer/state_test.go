package producer

import (
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/batch"
)

func transactional(producerID int64) batch.Batch {
	var builder batch.Builder
	builder.Reset(batch.Header{ProducerID: producerID, Transactional: true})
	builder.Add(batch.Record{})
	return builder.Finish()
}

func TestProducersAreBounded(t *testing.T) {
	var state State
	state.Apply(transactional(0), batch.Marker{}, 1, new(Transactions))
	for id := range int64(maxProducers) {
		state.add(id+1, &Entry{WrittenMillis: 2 + id, TransactionStart: none})
	}
	switch {
	case len(state.byID) > maxProducers:
		t.Errorf("%d producers are kept", len(state.byID))
	case state.byID[0] == nil:
		t.Error("the producer with an open transaction was evicted")
	case state.byID[1] != nil || state.byID[maxProducers] == nil:
		t.Error("the longest idle producer must be evicted, and the newest kept")
	}
}

func TestVerificationsAreBounded(t *testing.T) {
	var state State
	var last VerificationGuard
	for id := range int64(2 * maxVerifications) {
		var err error
		if last, err = state.BeginVerification(id, 0, 0, 0, time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	if len(state.verifications) > maxVerifications {
		t.Errorf("%d verifications are kept", len(state.verifications))
	}
	if err := state.Check(transactional(2*maxVerifications-1), batch.Marker{}, Append{IsFromClient: true, Guard: last}); err != nil {
		t.Errorf("the newest verification was dropped: %v", err)
	}
}
