package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/metadata"
)

// maxSuspects limits how many names are compared with every topic's name.
const maxSuspects = 128

type creation struct {
	monitor.AutoCreatedTopic
	age time.Duration
}

// typos finds automatically created topics whose name is close to that of an older topic, and from
// which no record has been read.
func (c *cluster) typos() (found []report.Finding) {
	var created []creation
	for _, broker := range c.brokers {
		for _, seen := range broker.AutoCreatedTopics {
			if c.image.TopicByID(seen.TopicID) != nil {
				created = append(created, creation{seen, broker.age(seen.At)})
			}
		}
	}
	slices.SortFunc(created, func(a, b creation) int { return cmp.Compare(a.age, b.age) })
	newer := make(map[string]bool)
	for _, suspect := range created[:min(len(created), maxSuspects)] {
		newer[suspect.Topic] = true
		lastUse, isRead := suspect.age, false
		for _, u := range c.uses[suspect.Topic] {
			lastUse, isRead = min(lastUse, u.broker.age(u.Last)), isRead || !u.Writes && u.Records > 0
		}
		if suspect.age < startupGrace || lastUse > evidenceTTL || isRead {
			continue
		}
		if meant := closest(c.image, suspect.Topic, newer); meant != "" && !c.isIntendedOrFixed(suspect, meant, lastUse) {
			found = append(found, c.typo(suspect, meant, lastUse))
		}
	}
	return found
}

// closest returns a topic of which name may be a misspelling, or "".
func closest(image *metadata.Image, name string, excluded map[string]bool) string {
	for topic := range image.Topics() {
		if isMisspelling(name, topic.Name) && !excluded[topic.Name] && !metadata.IsInternal(topic.Name) {
			return topic.Name
		}
	}
	return ""
}

// isIntendedOrFixed reports whether the client has since switched to the other topic, or uses both
// a word and its plural, which suggests that both names are intended.
func (c *cluster) isIntendedOrFixed(suspect creation, meant string, lastUse time.Duration) bool {
	own := slices.DeleteFunc(slices.Clone(c.uses[suspect.Topic]), func(u use) bool { return u.Client != suspect.Client })
	isPlural := strings.TrimSuffix(suspect.Topic, "s") == strings.TrimSuffix(meant, "s")
	for _, other := range c.uses[meant] {
		if other.Client != suspect.Client {
			continue
		}
		isLater := other.broker.age(other.Opened) < lastUse
		if len(own) == 0 && isLater || slices.ContainsFunc(own, func(u use) bool {
			return u.Writes == other.Writes && (isLater || isPlural)
		}) {
			return true
		}
	}
	return false
}

func (c *cluster) typo(suspect creation, meant string, lastUse time.Duration) report.Finding {
	var written int64
	for _, u := range c.uses[suspect.Topic] {
		if u.Writes {
			written += u.Records
		}
	}
	traffic := "Nothing has been written to it."
	if written > 0 {
		traffic = fmt.Sprintf("It has been sent %s, and no consumer has read any.", wording.Count(written, "record"))
	}
	return report.Finding{
		Kind: report.TopicTypo, Severity: report.SeverityWarning, Time: c.now.Add(-lastUse),
		Topic: suspect.Topic, ClientID: suspect.Client.ID, Host: suspect.Client.Host,
		Title:    fmt.Sprintf("Topic %q was created on first use, and may be a typo for %q.", suspect.Topic, meant),
		Evidence: fmt.Sprintf("It did not exist until %s asked for it, %s ago. %s", nameOf(suspect.Client), formatDuration(suspect.age), traffic),
		Remedy: fmt.Sprintf("Correct whichever name is wrong in its client, then delete the stray topic, as with `minnow topic delete %s`. "+
			"With auto.create.topics.enable=false a wrong name is an error.", shellArgument(suspect.Topic, "TOPIC")),
	}
}

// misspeltSubscriptions finds groups that subscribe to a missing topic whose name is close to that
// of an existing one.
func misspeltSubscriptions(image *metadata.Image, groups []groupcoord.Summary, now time.Time) (found []report.Finding) {
	meantBy := make(map[string]string)
	for _, group := range groups {
		for _, member := range group.Members {
			for _, name := range member.Topics {
				if group.Duration < maxWait || image.Topic(name) != nil || metadata.ValidateTopicName(name) != nil {
					continue
				}
				if _, isKnown := meantBy[name]; !isKnown && len(meantBy) < maxSuspects {
					meantBy[name] = closest(image, name, nil)
				}
				if meant := meantBy[name]; meant != "" && !slices.Contains(member.Topics, meant) && len(found) < maxLocalFindings {
					finding := aboutMember(report.TopicTypo, group.ID, member, now)
					finding.Title = fmt.Sprintf("Group %q subscribes to %q, which may be a typo for %q.", finding.Group, name, meant)
					finding.Evidence = sentence("%s has waited %s for that topic, which does not exist", nameOf(clientOf(member)), formatDuration(group.Duration))
					finding.Remedy = fmt.Sprintf("Correct the name in the consumer, or create the topic: `minnow topic create %s`.", shellArgument(name, "TOPIC"))
					found = append(found, finding)
				}
			}
		}
	}
	return found
}
