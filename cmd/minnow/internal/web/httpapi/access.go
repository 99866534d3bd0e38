package httpapi

import "github.com/minnow/minnow/internal/admin"

// aclList is a list of ACLs.
type aclList struct {
	ACLs []admin.ACL `json:"acls"`
}

// userList is the users whose passwords the cluster stores.
type userList struct {
	Users []admin.User `json:"users"`
}

// newPassword creates a user, or replaces its password.
type newPassword struct {
	Password string `json:"password"`
	// Mechanisms has SCRAM-SHA-256 or SCRAM-SHA-512, and is empty for both.
	Mechanisms []string `json:"mechanisms,omitempty"`
	// Iterations is from 4096, the default, to 16384.
	Iterations int32 `json:"iterations,omitempty"`
}

func aclOfQuery(c *apiCall) admin.ACL {
	get := c.query.Get
	return admin.ACL{
		Principal: get("principal"), Host: get("host"), Permission: get("permission"), Operation: get("operation"),
		ResourceType: get("resourceType"), ResourceName: get("resourceName"), Pattern: get("pattern"),
	}
}

func listACLs(c *apiCall) (any, error) {
	acls, err := c.admin.ACLs(c.ctx, aclOfQuery(c))
	return aclList{acls}, err
}

func createACLs(c *apiCall, request aclList) (any, error) {
	if len(request.ACLs) == 0 {
		return nil, invalidf("acls is empty")
	}
	acls, err := c.admin.CreateACLs(c.ctx, request.ACLs)
	return aclList{acls}, err
}

func deleteACL(c *apiCall) (any, error) {
	acls, err := c.admin.DeleteACLs(c.ctx, []admin.ACL{aclOfQuery(c)})
	return aclList{acls}, err
}

func listUsers(c *apiCall) (any, error) {
	users, err := c.admin.Users(c.ctx)
	return userList{users}, err
}

func describeUser(c *apiCall) (any, error) { return c.admin.DescribeUser(c.ctx, c.name("user")) }

func setUser(c *apiCall, request newPassword) (any, error) {
	return c.admin.SetUser(c.ctx, admin.NewUser{Name: c.name("user"), Password: request.Password, Mechanisms: request.Mechanisms, Iterations: request.Iterations})
}

func deleteUser(c *apiCall) (any, error) { return nil, c.admin.DeleteUser(c.ctx, c.name("user")) }
