package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/security/acl"
)

// The iterations of SCRAM that Kafka allows. The least is the default.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// User is a user whose SCRAM credentials the cluster stores. Users that a broker's
// settings name are not among them.
type User struct {
	Name        string       `json:"name"`
	Credentials []Credential `json:"credentials"`
}

// Credential is what can be known of a stored password.
type Credential struct {
	// Mechanism is SCRAM-SHA-256 or SCRAM-SHA-512.
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// NewUser is a user to create, or to give a new password.
type NewUser struct {
	Name     string `json:"name"`
	Password string `json:"password"`
	// Mechanisms is empty for both. The user's credential for any other is deleted, so
	// that an old password stops working.
	Mechanisms []string `json:"mechanisms,omitempty"`
	// Iterations is from 4096, the default, to 16384.
	Iterations int32 `json:"iterations,omitempty"`
}

func scramMechanisms() []kadm.ScramMechanism {
	return []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512}
}

// Users lists the stored users.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	described, err := c.admin.DescribeUserSCRAMs(ctx)
	if err != nil {
		return nil, c.failure(err, "", "list users")
	}
	users := []User{}
	for _, stored := range described.Sorted() {
		user := User{Name: stored.User, Credentials: []Credential{}}
		for _, credential := range stored.CredInfos {
			user.Credentials = append(user.Credentials, Credential{credential.Mechanism.String(), credential.Iterations})
		}
		slices.SortFunc(user.Credentials, func(a, b Credential) int { return cmp.Compare(a.Mechanism, b.Mechanism) })
		users = append(users, user)
	}
	return users, nil
}

// DescribeUser returns one stored user.
func (c *Client) DescribeUser(ctx context.Context, name string) (User, error) {
	users, err := c.Users(ctx)
	if err != nil {
		return User{}, err
	}
	var names []string
	for _, user := range users {
		if user.Name == name {
			return user, nil
		}
		names = append(names, user.Name)
	}
	return User{}, missing(kerr.ResourceNotFound, "the stored user", name, names)
}

func (u NewUser) credentials() ([]Credential, error) {
	iterations := cmp.Or(u.Iterations, MinIterations)
	switch {
	case u.Name == "" || u.Password == "":
		return nil, errorf(Invalid, "a user needs a name and a password")
	case acl.Trim(u.Name) != u.Name:
		// It would be a second user, and the one that was meant would keep its old password.
		return nil, errorf(Invalid, "the user name %+.100q begins or ends with a space or an invisible character: remove that", u.Name)
	case iterations < MinIterations || iterations > MaxIterations:
		return nil, errorf(Invalid, "the iterations are %d, but must be from %d to %d", iterations, MinIterations, MaxIterations)
	}
	var credentials []Credential
	unknown := slices.Clone(u.Mechanisms)
	for _, mechanism := range scramMechanisms() {
		names := func(name string) bool { return strings.EqualFold(name, mechanism.String()) }
		if len(u.Mechanisms) == 0 || slices.ContainsFunc(u.Mechanisms, names) {
			credentials = append(credentials, Credential{mechanism.String(), iterations})
		}
		unknown = slices.DeleteFunc(unknown, names)
	}
	if len(unknown) > 0 {
		return nil, errorf(Invalid, "%.40q cannot be stored: choose SCRAM-SHA-256 or SCRAM-SHA-512", unknown[0])
	}
	return credentials, nil
}

// SetUser creates a user, or replaces its password. The password itself does not
// travel to the broker. It fails if the old password would go on working.
func (c *Client) SetUser(ctx context.Context, user NewUser) (User, error) {
	credentials, err := user.credentials()
	if err != nil {
		return User{}, err
	}
	if err := c.checkPasswordCanChange(ctx, user.Name); err != nil {
		return User{}, err
	}
	// A request may name a user only once.
	var others []kadm.ScramMechanism
	for _, mechanism := range scramMechanisms() {
		if !slices.Contains(credentials, Credential{mechanism.String(), credentials[0].Iterations}) {
			others = append(others, mechanism)
			continue
		}
		upsert := kadm.UpsertSCRAM{User: user.Name, Mechanism: mechanism, Iterations: credentials[0].Iterations, Password: user.Password}
		altered, err := c.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{upsert})
		if err := cmp.Or(err, altered[user.Name].Err); err != nil {
			return User{}, c.failure(err, altered[user.Name].ErrMessage, "set the password of %q", user.Name)
		}
	}
	if _, err := c.deleteCredentials(ctx, user.Name, others); err != nil {
		return User{}, err
	}
	c.settle(ctx, func() bool {
		stored, err := c.DescribeUser(ctx, user.Name)
		return err != nil && KindOf(err) != NotFound || slices.Equal(stored.Credentials, credentials)
	})
	c.settleUsers(ctx)
	return User{user.Name, credentials}, nil
}

// DeleteUser deletes a stored user. Its ACLs stay. It fails if the user could still log in.
func (c *Client) DeleteUser(ctx context.Context, name string) error {
	if err := c.CheckUserDeletable(ctx, name); err != nil {
		return err
	}
	// No request may follow the last deletion, which ends the connection of a user who deletes itself.
	mechanisms := scramMechanisms()
	if user, err := c.DescribeUser(ctx, name); err == nil {
		mechanisms = slices.DeleteFunc(mechanisms, func(mechanism kadm.ScramMechanism) bool {
			return !slices.ContainsFunc(user.Credentials, func(stored Credential) bool { return stored.Mechanism == mechanism.String() })
		})
	}
	deleted, err := c.deleteCredentials(ctx, name, mechanisms)
	if err != nil {
		return err
	}
	if !deleted {
		return missing(kerr.ResourceNotFound, "the stored user", name, nil)
	}
	c.settle(ctx, func() bool {
		_, err := c.DescribeUser(ctx, name)
		return err != nil
	})
	c.settleUsers(ctx)
	return nil
}

func (c *Client) deleteCredentials(ctx context.Context, name string, mechanisms []kadm.ScramMechanism) (deleted bool, err error) {
	for _, mechanism := range mechanisms {
		altered, err := c.admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: name, Mechanism: mechanism}}, nil)
		err = c.failure(cmp.Or(err, altered[name].Err), altered[name].ErrMessage, "delete the password of %q", name)
		if err != nil && KindOf(err) != NotFound {
			return deleted, err
		}
		deleted = deleted || err == nil
	}
	return deleted, nil
}
