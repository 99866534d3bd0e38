// Package doctor answers "why is nothing arriving?" from what brokers saw.
//
// A client's story is spread over a cluster: one broker gave it directions, another
// coordinates its group, a third leads its partition. So each broker collects its
// Evidence, and the one that is asked weighs them all.
//
// A finding needs more than a pattern that a healthy client also shows, and is worked
// out afresh each time, so it goes when its cause does. The package keeps no state,
// and its functions may be called concurrently.
package doctor

import (
	"cmp"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/metadata"
)

const (
	// memory is how long something is reported after it was last seen, so that the
	// doctor can be asked once a client has given up.
	memory = 10 * time.Minute
	// settling is the time in which a healthy client gets through its first steps.
	settling = 3 * time.Second
	// patience is how long a rebalance or a transaction may keep others waiting.
	patience = 10 * time.Second
	// maxOfKind is how many findings of one kind are listed.
	maxOfKind = 50
)

// cluster is the evidence of every broker that answered.
type cluster struct {
	image   *metadata.Image
	now     time.Time
	brokers []*Evidence
	// isComplete says that every live broker answered.
	isComplete bool
	// uses is by topic.
	uses map[string][]use
}

// use is an monitor.Use with the broker on whose clock its moments are.
type use struct {
	*monitor.TopicUse
	broker *Evidence
}

// Diagnose weighs the answers of the brokers to a request for the report EvidenceName.
func Diagnose(image *metadata.Image, now time.Time, answers []report.Answer, quorum Quorum) report.Findings {
	c := &cluster{image: image, now: now.Round(0), isComplete: true, uses: make(map[string][]use)}
	result := report.Findings{Brokers: []int32{}}
	var found []report.Finding
	for _, answer := range answers {
		evidence := &Evidence{id: answer.Broker}
		if err := answer.Decode(evidence); err != nil {
			found, c.isComplete = append(found, c.silentBroker(answer.Broker, cmp.Or(answer.Error, err.Error()))), false
			continue
		}
		c.brokers, result.Brokers = append(c.brokers, evidence), append(result.Brokers, answer.Broker)
		for i := range evidence.Uses {
			seen := &evidence.Uses[i]
			c.uses[seen.Topic] = append(c.uses[seen.Topic], use{seen, evidence})
		}
		found = append(found, evidence.Findings...)
	}
	down := c.downBrokers()
	result.Incomplete = !c.isComplete || len(down) > 0 || quorum.IsLost
	found = slices.Concat(found, down, c.quorumProblems(quorum), c.shrunkenISRs(), c.unsupportedRequests(), c.fetchesBelowLogStart(),
		c.offlinePartitions(), c.cappedReplication(), c.ineffectiveACLs(), c.lostRecords(), c.unreachableAddresses(), c.failedLogins(), c.refusedRecords(),
		c.typos(), c.startsAtEnd(), c.openTransactions())
	result.Findings, result.Omitted = arrange(found)
	return result
}

// arrange keeps the latest of findings that say the same, and the latest of each kind.
func arrange(found []report.Finding) (kept []report.Finding, omitted int) {
	slices.SortStableFunc(found, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Kind, b.Kind), b.Time.Compare(a.Time))
	})
	kept = []report.Finding{}
	said, ofKind := make(map[string]bool), make(map[string]int)
	for _, finding := range found {
		if said[finding.Title] {
			continue
		}
		said[finding.Title] = true
		if ofKind[finding.Kind]++; ofKind[finding.Kind] > maxOfKind {
			omitted++
		} else {
			kept = append(kept, finding)
		}
	}
	// An order that does not depend on time keeps a list that is refreshed from jumping.
	slices.SortFunc(kept, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Title, b.Title))
	})
	return kept, omitted
}

func (c *cluster) broker(id int32) *Evidence {
	for _, evidence := range c.brokers {
		if evidence.id == id {
			return evidence
		}
	}
	return nil
}
