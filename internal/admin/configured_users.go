package admin

import (
	"context"
	"slices"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/auth"
)

// userReports returns the report of each broker that gives one. Kafka gives none. A denial
// is no error here, because the broker will then deny the change itself.
func (c *Client) userReports(ctx context.Context) (reports []report.Users, err error) {
	answers, err := c.Reports(ctx, report.UsersName)
	if kind := KindOf(err); err != nil && kind != Unsupported && kind != NotFound && kind != Denied {
		return nil, err
	}
	for _, answer := range answers {
		var users report.Users
		if answer.Decode(&users) == nil {
			reports = append(reports, users)
		}
	}
	return reports, nil
}

// UserOrigin returns where the settings of any live broker give a user a password, or "".
func (c *Client) UserOrigin(ctx context.Context, name string) (origin auth.Origin, err error) {
	reports, err := c.userReports(ctx)
	for _, users := range reports {
		if found := auth.Origin(users.Origins[name]); found != "" && (origin == "" || origin == auth.Replaceable) {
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

// settleUsers waits until every live broker has the newest metadata that any of them has now.
func (c *Client) settleUsers(ctx context.Context) {
	var latest int64
	c.settle(ctx, func() bool {
		reports, _ := c.userReports(ctx) // This fails for a caller who has just changed its own password.
		if latest == 0 {
			for _, users := range reports {
				latest = max(latest, users.MetadataOffset)
			}
		}
		return !slices.ContainsFunc(reports, func(users report.Users) bool { return users.MetadataOffset < latest })
	})
}
