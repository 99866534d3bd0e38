// Package doctor explains why records are not arriving, from the client activity that brokers have
// recorded.
//
// No single broker sees all that a client does: one answers its Metadata requests, another
// coordinates its group, and a third leads its partition. So each broker collects its own Evidence,
// and the broker that was asked combines them in Diagnose.
//
// A rule must not match any pattern that a healthy client also shows. Findings are computed afresh
// for every request, so a finding disappears with its cause. The package keeps no state, and its
// functions may be called concurrently.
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
	// evidenceTTL is how long a problem is still reported after it was last seen. It lets the user
	// run the doctor after a client has given up.
	evidenceTTL = 10 * time.Minute
	// startupGrace is how long a healthy client may take to connect and begin its work.
	startupGrace = 3 * time.Second
	// maxWait is how long a rebalance or a transaction may block others before it is reported.
	maxWait = 10 * time.Second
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
	// uses holds the topic uses of all brokers, by topic name.
	uses map[string][]use
}

// use is a monitor.TopicUse together with the broker that recorded it, whose clock its times refer
// to.
type use struct {
	*monitor.TopicUse
	broker *Evidence
}

// Diagnose derives the findings from the brokers' answers to the report EvidenceName, the state of
// the quorum, and the stalled disks.
func Diagnose(image *metadata.Image, now time.Time, answers []report.Answer, quorum Quorum, stalls []report.Stall) report.Findings {
	c := &cluster{image: image, now: now.Round(0), isComplete: true, uses: make(map[string][]use)}
	result := report.Findings{Brokers: []int32{}}
	var found []report.Finding
	for _, answer := range answers {
		evidence := &Evidence{id: answer.Broker}
		if err := answer.Decode(evidence); err != nil {
			found = append(found, c.silentBroker(answer.Broker, cmp.Or(answer.Error, err.Error())))
			c.isComplete = false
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
	found = slices.Concat(found, down, c.quorumProblems(quorum), c.stalledDisks(stalls), c.shrunkenISRs(), c.unsupportedRequests(), c.fetchesBelowLogStart(),
		c.offlinePartitions(), c.cappedReplication(), c.ineffectiveACLs(), c.lostRecords(), c.unreachableAddresses(), c.failedLogins(), c.refusedRecords(),
		c.typos(), c.startsAtEnd(), c.openTransactions())
	result.Findings, result.Omitted = selectFindings(found)
	return result
}

// selectFindings drops findings with duplicate titles, keeps the latest maxOfKind of each kind, and
// sorts them.
func selectFindings(found []report.Finding) (kept []report.Finding, omitted int) {
	slices.SortStableFunc(found, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Kind, b.Kind), b.Time.Compare(a.Time))
	})
	kept = []report.Finding{}
	seenTitles, ofKind := make(map[string]bool), make(map[string]int)
	for _, finding := range found {
		if seenTitles[finding.Title] {
			continue
		}
		seenTitles[finding.Title] = true
		ofKind[finding.Kind]++
		if ofKind[finding.Kind] > maxOfKind {
			omitted++
		} else {
			kept = append(kept, finding)
		}
	}
	// The final order does not depend on time, so the list stays still when the console refreshes
	// it.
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
