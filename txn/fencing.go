package txn

import (
	"math"

	"github.com/minnow/minnow/protocol/errcode"
)

// Fencing of zombie producers (KIP-98).
//
// A zombie is an old instance of a transactional producer that keeps running after a new
// instance has taken over its transactional id, or after its transaction has timed out. It is
// fenced by increasing the producer epoch:
//
//  1. InitProducerId gives the new instance a higher epoch (init_producer.go). If a transaction
//     is still open, abortAndFence first aborts it. A timeout calls abortAndFence too.
//  2. The coordinator then answers the zombie's requests with PRODUCER_FENCED, in
//     checkProducer, or for an EndTxn of protocol version 2 in endWithEpochBump.
//  3. The abort markers carry the higher epoch to the transaction's partitions, whose logs then
//     reject the zombie's batches (log/producer/check.go). Any other partition verifies a batch with
//     the coordinator before it appends it (KIP-890), which also ends in checkProducer.

// checkProducer returns the error code for a request from p, which is None only if p is the
// transactional id's current producer.
func (t transaction) checkProducer(p producer) int16 {
	switch {
	case p.id != t.producer.id:
		return errcode.InvalidProducerIDMapping
	case p.epoch != t.producer.epoch:
		return errcode.ProducerFenced
	}
	return errcode.None
}

// abortAndFence aborts an open transaction with a higher epoch, which fences its producer. It
// returns false if it must first wait for a new producer id.
func (s *step) abortAndFence(id string, t transaction) bool {
	protocol := int16(protocolEpochBump)
	if s.clusterProtocol() < protocolEpochBump {
		protocol = protocolClassic
		t.producer.epoch, t.previousEpoch = nextEpoch(t.producer.epoch), noEpoch
	}
	_, ok := s.prepareEnd(id, t, false, protocol)
	return ok
}

// nextEpoch returns epoch+1, but does not overflow. Only a client that made up its epoch can
// already be at the maximum.
func nextEpoch(epoch int16) int16 { return min(epoch, math.MaxInt16-1) + 1 }
