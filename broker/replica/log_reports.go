package replica

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
)

// When no replica is known to have every committed record, the controller elects the one with the most
// complete log, as in the unclean recovery of KIP-966. This file is the broker's side: it reports the
// end of its logs until the controller has decided. log_comparison.go in metadata/controller is the
// other side.

const (
	// reportInterval is how often a log is reported again, until the controller acts.
	reportInterval = 250 * time.Millisecond
	// maxReports is how many reports share one request.
	maxReports = 10_000
)

// IsReadOnly reports whether the partition waits for an election, or has a leader that is not yet verified.
func (p *Partition) IsReadOnly() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.state.AcceptsWrites()
}

// logReport returns what the controller needs to know of the log, if anything. The caller holds mu.
func (p *Partition) logReport() (report metadata.LogReport, isNeeded bool) {
	if p.role >= offline || p.state.AcceptsWrites() && p.truncationRefusal == metadata.AwaitsElection {
		return report, false
	}
	set, offsets := p.topic.set, p.log.Offsets()
	return metadata.LogReport{
		TopicID: p.topic.id, Partition: p.index, LeaderEpoch: p.state.LeaderEpoch, Reason: p.truncationRefusal,
		LastEpoch: p.log.LastEpoch(), End: offsets.End, HighWatermark: offsets.HighWatermark,
		MayHaveLostWrites: set.mayHaveLostWrites,
	}, true
}

// startReporting queues the partitions that need a log report. They are reported until they no longer
// do.
func (s *Set) startReporting(partitions ...*Partition) {
	var added []*Partition
	for _, p := range partitions {
		p.mu.Lock()
		if _, isNeeded := p.logReport(); isNeeded && !p.isReporting {
			p.isReporting, added = true, append(added, p)
		}
		p.mu.Unlock()
	}
	if len(added) > 0 {
		s.reports.add(added...)
	}
}

// sendReports reports logs to the controller, and returns the partitions to report again.
func (s *Set) sendReports(ctx context.Context, partitions []*Partition) (again []*Partition) {
	var reports []metadata.LogReport
	for _, p := range partitions {
		p.mu.Lock()
		report, isNeeded := p.logReport()
		p.isReporting = isNeeded
		p.mu.Unlock()
		if isNeeded {
			reports, again = append(reports, report), append(again, p)
		}
	}
	if s.image.Load().FormatLevel() < metadata.VerifiedReplicasLevel {
		return again
	}
	for sent := range slices.Chunk(reports, maxReports) {
		ctx, cancel := context.WithTimeout(ctx, controllerTimeout)
		_ = s.Controller.ReportLogs(ctx, s.brokerEpoch.Load(), sent) // They are sent again anyway.
		cancel()
	}
	return again
}

// recordUncleanElections records a loss for each partition that this broker is about to lead after an
// unclean election. The new leader must do that, because the replicas that have the lost records may
// never return.
func (s *Set) recordUncleanElections(descriptions []*metadata.Topic) {
	var losses []datadir.Loss
	for _, description := range descriptions {
		for index, p := range s.topics[description.ID].partitions {
			state := description.Partitions[index]
			if p == nil || p.log == nil || state.UncleanEpoch() == 0 || state.Leader != s.NodeID ||
				state.LeaderEpoch == p.state.LeaderEpoch || p.log.LastEpoch() >= state.UncleanEpoch() {
				continue
			}
			if p.state.Leader == s.NodeID && p.state.AcceptsWrites() {
				continue // This broker was already the leader, so a follower records the loss when it truncates.
			}
			// Every leader up to the next write records this loss. A deterministic id makes them one entry.
			id := sha256.Sum256(fmt.Append(nil, p.Key(), state.UncleanEpoch()))
			losses = append(losses, datadir.Loss{
				ID: hex.EncodeToString(id[:6]), Time: time.Now().UTC().Truncate(time.Second), Broker: s.NodeID,
				Topic: p.topic.name, Partition: p.index, First: p.log.Offsets().End, Last: datadir.UnknownOffset,
				Cause: datadir.LossUncleanElection, Detail: "the new leader's log ends here, and any later records are lost",
			})
		}
	}
	if len(losses) == 0 {
		return
	}
	if err := s.Dir.Losses().Merge(datadir.LossList{Losses: losses}); err != nil {
		s.Logger.Error("cannot record that an unclean election may have lost records", "partitions", len(losses), "error", err)
	}
}
