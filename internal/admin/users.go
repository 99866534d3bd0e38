package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/auth"
)

// The range of SCRAM iterations that Kafka allows. The minimum is the default.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// User is a user whose SCRAM credentials are stored in the cluster (KIP-554). That excludes the
// users in a broker's settings.
type User struct {
	Name        string       `json:"name"`
	Credentials []Credential `json:"credentials"`
}

// Credential describes a stored password, without the password itself.
type Credential struct {
	// Mechanism is SCRAM-SHA-256 or SCRAM-SHA-512.
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

// NewUser is a user to create, or to give a new password.
type NewUser struct {
	Name     string `json:"name"`
	Password string `json:"password"`
	// Mechanisms is empty for both SCRAM mechanisms. The user's credential for a mechanism that is
	// not listed is deleted, so that the old password stops working.
	Mechanisms []string `json:"mechanisms,omitempty"`
	// Iterations is from 4096, the default, to 16384.
	Iterations int32 `json:"iterations,omitempty"`
}

func scramMechanisms() []kadm.ScramMechanism {
	return []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512}
}

// Users lists the stored users.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	defer c.watchForFencing(ctx)()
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
	return User{}, notFound(kerr.ResourceNotFound, "the stored user", name, names)
}

func (u NewUser) credentials() ([]Credential, error) {
	iterations := cmp.Or(u.Iterations, MinIterations)
	switch {
	case u.Name == "" || u.Password == "":
		return nil, errorf(Invalid, "a user needs a name and a password")
	case acl.Trim(u.Name) != u.Name:
		// That name would create a second user, and the intended user would keep the old password.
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

// SetUser creates a user, or replaces its password. The password itself is not sent to the broker. It
// fails if the old password would go on working.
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
	c.awaitChange(ctx, func() bool {
		stored, err := c.DescribeUser(ctx, user.Name)
		return err != nil && KindOf(err) != NotFound || slices.Equal(stored.Credentials, credentials)
	})
	c.awaitUserChange(ctx)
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
		return notFound(kerr.ResourceNotFound, "the stored user", name, nil)
	}
	c.awaitChange(ctx, func() bool {
		_, err := c.DescribeUser(ctx, name)
		return err != nil
	})
	c.awaitUserChange(ctx)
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

// userReports returns the users report of each broker. Kafka has none. A denial is not an error
// here, because the broker will deny the change itself too.
func (c *Client) userReports(ctx context.Context) ([]report.Users, error) {
	reports, err := brokerReports[report.Users](ctx, c, report.UsersName)
	if kind := KindOf(err); kind == Unsupported || kind == NotFound || kind == Denied {
		return nil, nil
	}
	return slices.Collect(maps.Values(reports)), err
}

// UserOrigin returns the kind of setting that gives a user a password on any live broker, or "" if
// there is none.
func (c *Client) UserOrigin(ctx context.Context, name string) (origin auth.Origin, err error) {
	reports, err := c.userReports(ctx)
	for _, users := range reports {
		if found := auth.Origin(users.Origins[name]); found != "" && (origin == "" || origin == auth.Replaceable || found == auth.NodeLogin) {
			origin = found
		}
	}
	return origin, err
}

// checkPasswordCanChange refuses a change after which the old password would still work.
func (c *Client) checkPasswordCanChange(ctx context.Context, name string) error {
	switch origin, err := c.UserOrigin(ctx, name); origin {
	case auth.NodeLogin:
		return errorf(Conflict, "%s", auth.NodeLoginAdvice(name))
	case auth.LoginModule:
		return errorf(Conflict, "%q has a password in a broker's login module, which would go on working: change or remove it there, and restart", name)
	default:
		return err
	}
}

// CheckUserDeletable returns an error for a user that could still log in after its deletion.
func (c *Client) CheckUserDeletable(ctx context.Context, name string) error {
	switch origin, err := c.UserOrigin(ctx, name); origin {
	case "":
		return err
	case auth.Replaceable:
		return errorf(Conflict, "%q has a password in a broker's settings, such as --user: remove it there and restart, or lock the user out now with a new password", name)
	default:
		return errorf(Conflict, "%q has a password in a broker's settings, such as --user or a login module: remove it there, and restart", name)
	}
}

// awaitUserChange waits until every live broker has applied the newest metadata that any of them
// has now.
func (c *Client) awaitUserChange(ctx context.Context) {
	var latest int64
	c.awaitChange(ctx, func() bool {
		reports, _ := c.userReports(ctx) // This fails for a caller who has just changed its own password.
		if latest == 0 {
			for _, users := range reports {
				latest = max(latest, users.MetadataOffset)
			}
		}
		return !slices.ContainsFunc(reports, func(users report.Users) bool { return users.MetadataOffset < latest })
	})
}
