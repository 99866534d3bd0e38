package httpapi

import "github.com/minnow/minnow/internal/admin"

// groupList is the groups that the caller may see, by name.
type groupList struct {
	Groups []admin.Group `json:"groups"`
	// Incomplete says that a partition of __consumer_offsets has no leader, so its groups are not listed.
	Incomplete bool `json:"incomplete"`
}

func listGroups(c *apiCall) (any, error) {
	groups, err := c.admin.Groups(c.ctx)
	return groupList{groups, err == nil && c.admin.GroupsMayBeMissing(c.ctx)}, err
}

func describeGroup(c *apiCall) (any, error) { return c.admin.DescribeGroup(c.ctx, c.name("group")) }

func deleteGroup(c *apiCall, expected admin.ExpectedGroup) (any, error) {
	return nil, c.admin.DeleteGroup(c.ctx, c.name("group"), expected)
}

func resetGroup(c *apiCall, reset admin.Reset) (any, error) {
	changes, err := c.admin.ResetGroup(c.ctx, c.name("group"), reset)
	return offsetChanges{changes}, err
}
