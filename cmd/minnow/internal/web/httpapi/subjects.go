package httpapi

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/registry"
	registryservice "github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/security/acl"
)

// subjectList is the latest version of each subject that the caller may see, by name.
type subjectList struct {
	Subjects []admin.Subject `json:"subjects"`
}

func listSubjects(c *apiCall) (any, error) {
	subjects, err := c.admin.Subjects(c.ctx)
	return subjectList{subjects}, err
}

func describeSubject(c *apiCall) (any, error) {
	version := int32(c.count("version"))
	if c.parameterErr != nil {
		return nil, c.parameterErr
	}
	return c.admin.DescribeSubject(c.ctx, c.name("subject"), version)
}

// useOwnRegistry makes the request call the node's registry directly, so that all requests share its parsed schemas.
func (c *apiCall) useOwnRegistry() {
	if own := registryservice.Of(c.requester.Node); own != nil {
		c.admin.UseRegistry(admin.Registry{Client: own.Client().As(registry.Sender{Principal: c.requester.Principal, Host: c.requester.Host})})
	}
}

// useRegistryForRecords switches to the external registry, if there is one. That sees only the
// broker's login, so the requester's ACLs on subjects are checked here.
func (c *apiCall) useRegistryForRecords() {
	external, who := c.external, c.requester
	if external.Client == nil {
		return
	}
	external.MayRead = func(subject string) bool {
		return who.Node.Allows(who.Principal, who.Host, kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, acl.SchemaSubjectPrefix+subject)
	}
	c.admin.UseRegistry(external)
}

// openExternalRegistry returns the zero Registry if the settings name none. Its address never comes
// from a request, which could otherwise make the broker call any server.
func openExternalRegistry(settings *config.Settings) (admin.Registry, error) {
	if !settings.UsesExternalRegistry() {
		return admin.Registry{}, nil
	}
	url, path := config.HTTPRegistryURL.Get(settings), config.HTTPRegistryClientConfig.Get(settings)
	external, err := admin.OpenRegistry(url, path, admin.DefaultTimeout, registryservice.LimitsOf(settings))
	if err != nil {
		return admin.Registry{}, fmt.Errorf("the external schema registry: %w", err)
	}
	return external, nil
}
