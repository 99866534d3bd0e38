package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/groupcoord/groupstatus"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/metadata"
)

// reconnectTime is how long a rebalance waits for a disconnected member before that is
// reported. Some clients take a new connection for every generation.
const reconnectTime = 2 * time.Second

func clientOf(member groupstatus.MemberStatus) monitor.Client {
	return monitor.Client{Host: strings.TrimPrefix(member.Host, "/"), ID: monitor.Truncate(member.ClientID)}
}

func memberNames(members []groupstatus.MemberStatus) string {
	var names []string
	for _, member := range members {
		names = append(names, fmt.Sprintf("member %q (%s)", monitor.Truncate(member.ID), nameOf(clientOf(member))))
	}
	return joinFirst(names)
}

func aboutMember(kind, group string, member groupstatus.MemberStatus, now time.Time) report.Finding {
	client := clientOf(member)
	return report.Finding{Kind: kind, Severity: report.SeverityWarning, Time: now, Group: monitor.Truncate(group), ClientID: client.ID, Host: client.Host}
}

// stalledRebalances finds groups whose rebalance has been waiting too long for a member.
func stalledRebalances(groups []groupcoord.Summary, now time.Time) (found []report.Finding) {
	for _, group := range groups {
		if group.IsStable || group.Duration < reconnectTime {
			continue
		}
		if gone := disconnectedMembers(group); len(gone) > 0 {
			found = append(found, waitsForDisconnected(group, gone, now))
			continue
		}
		awaited := slices.DeleteFunc(slices.Clone(group.Members), func(member groupstatus.MemberStatus) bool { return member.PendingAction == "" })
		if len(awaited) == 0 || group.Duration < maxWait {
			continue
		}
		finding := aboutMember(report.StalledRebalance, group.ID, awaited[0], now)
		finding.Title = sentence("the rebalance of group %q is waiting for %s", finding.Group, nameOf(clientOf(awaited[0])))
		finding.Evidence = fmt.Sprintf("For %s the group has waited for %s to %s. Until then partitions cannot pass to the other members.",
			formatDuration(group.Duration), memberNames(awaited), awaited[0].PendingAction)
		finding.Remedy = fmt.Sprintf("If that client is running, it is stuck between polls or in a rebalance callback: make it return sooner, as with a lower "+
			"max.poll.records, or it is dropped when the rebalance has taken %s. If it was killed, it is dropped when its session times out: "+
			"close consumers on exit.", formatDuration(awaited[0].Timeout))
		found = append(found, finding)
	}
	return found
}

// disconnectedMembers returns the members without a connection that a rebalance waits for.
func disconnectedMembers(group groupcoord.Summary) []groupstatus.MemberStatus {
	return slices.DeleteFunc(slices.Clone(group.Members), func(member groupstatus.MemberStatus) bool {
		return !member.IsDisconnected || member.PendingAction == "" && !member.KeepsPartitions
	})
}

func waitsForDisconnected(group groupcoord.Summary, gone []groupstatus.MemberStatus, now time.Time) report.Finding {
	finding := aboutMember(report.StalledRebalance, group.ID, gone[0], now)
	finding.Title = sentence("the rebalance of group %q is waiting for %s, which has disconnected", finding.Group, nameOf(clientOf(gone[0])))
	finding.Evidence = fmt.Sprintf("The connection of %s closed without a request to leave the group. It may still be processing records, "+
		"so it keeps its partitions until it returns or its session of %s ends.", memberNames(gone), formatDuration(gone[0].SessionTimeout))
	if gone[0].IsStatic {
		finding.Remedy = "It is a static member: start it again with the same group.instance.id, or wait for its session to end."
		return finding
	}
	finding.Remedy = fmt.Sprintf("Close consumers on exit, or give them a shorter session timeout. To have such a member replaced at once, "+
		"start the broker with `--set %s=true`. A consumer that was only cut off may then process the same records as its replacement.",
		config.ReplaceDisconnectedMembers)
	return finding
}

// idleMembers finds groups that have more members than partitions. It waits for maxWait, because a
// rolling restart briefly has one member too many.
func idleMembers(image *metadata.Image, groups []groupcoord.Summary, now time.Time) (found []report.Finding) {
	for _, group := range groups {
		if !group.IsStable || group.Duration < maxWait {
			continue
		}
		subscribers := make(map[string]int)
		for _, member := range group.Members {
			for _, name := range member.Topics {
				subscribers[name]++
			}
		}
		var idle []groupstatus.MemberStatus
		var limiting *metadata.Topic
		for _, member := range group.Members {
			if topic := limitingTopic(image, member, subscribers); topic != nil {
				idle, limiting = append(idle, member), topic
			}
		}
		if len(idle) == 0 {
			continue
		}
		finding := aboutMember(report.IdleMembers, group.ID, idle[0], now)
		finding.Topic = limiting.Name
		finding.Title = sentence("group %q has more members than topic %q has partitions", finding.Group, limiting.Name)
		finding.Evidence = fmt.Sprintf("%d members subscribe to its %s, and a partition goes to one member. Nothing is assigned to %s.",
			subscribers[limiting.Name], wording.Count(len(limiting.Partitions), "partition"), memberNames(idle))
		finding.Remedy = fmt.Sprintf("Run fewer members, or add partitions: `minnow topic alter %s --partitions %d`. "+
			"If each consumer is to get every record, give each a group.id of its own.", shellArgument(limiting.Name, "TOPIC"), subscribers[limiting.Name])
		found = append(found, finding)
	}
	return found
}

// limitingTopic returns the largest topic of a member that is idle because all its topics have too
// few partitions. For any other member it returns nil.
func limitingTopic(image *metadata.Image, member groupstatus.MemberStatus, subscribers map[string]int) (largest *metadata.Topic) {
	if !member.IsIdle {
		return nil
	}
	for _, name := range member.Topics {
		switch topic := image.Topic(name); {
		case topic == nil:
		case len(topic.Partitions) >= subscribers[name]:
			return nil
		case largest == nil || len(topic.Partitions) > len(largest.Partitions):
			largest = topic
		}
	}
	return largest
}
