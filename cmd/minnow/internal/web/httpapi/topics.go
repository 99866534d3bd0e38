package httpapi

import "github.com/minnow/minnow/internal/admin"

// topicList is the topics that the caller may see, by name.
type topicList struct {
	Topics []admin.Topic `json:"topics"`
}

// offsetChanges is how offsets have moved, or in a dry run how they would.
type offsetChanges struct {
	Offsets []admin.OffsetChange `json:"offsets"`
}

func listTopics(c *apiCall) (any, error) {
	topics, err := c.admin.Topics(c.ctx)
	return topicList{topics}, err
}

func createTopic(c *apiCall, topic admin.NewTopic) (any, error) {
	return c.admin.CreateTopic(c.ctx, topic)
}

func describeTopic(c *apiCall) (any, error) { return c.admin.DescribeTopic(c.ctx, c.name("topic")) }

func alterTopic(c *apiCall, change admin.TopicChange) (any, error) {
	return nil, c.admin.AlterTopic(c.ctx, c.name("topic"), change)
}

func deleteTopic(c *apiCall, expected admin.ExpectedTopic) (any, error) {
	return nil, c.admin.DeleteTopic(c.ctx, c.name("topic"), expected)
}

func truncateTopic(c *apiCall, truncation admin.Truncation) (any, error) {
	changes, err := c.admin.TruncateTopic(c.ctx, c.name("topic"), truncation)
	return offsetChanges{changes}, err
}
