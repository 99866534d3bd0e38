package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
)

const (
	// subjectsPerRequest is the most that Confluent's registry lists at once by default.
	subjectsPerRequest = 1000
	// sampleTimeout bounds the search of the topics' newest records for a subject's schemas.
	sampleTimeout = 2 * time.Second
)

// Subject is one version of a subject in the schema registry.
type Subject struct {
	Name string `json:"name"`
	// Version, ID and Type are absent if the user may not read the subject.
	Version int32 `json:"version,omitempty"`
	// ID is the id of the version's schema.
	ID int32 `json:"id,omitempty"`
	// Type is AVRO, PROTOBUF or JSON.
	Type string `json:"type,omitempty"`
	// Topics has the topic that the subject is named after, as TOPIC-key, TOPIC-value or TOPIC-RECORD.
	// For a subject without one, a description has the topics whose newest record uses the subject.
	Topics []string `json:"topics"`
}

// SubjectDetail is a Subject with its schema.
type SubjectDetail struct {
	Subject
	// GUID is empty if the registry has no GUIDs.
	GUID string `json:"guid"`
	// Versions has the numbers of all versions that are not deleted.
	Versions []int32 `json:"versions"`
	// Compatibility is the level in force, or null if the user may not see it.
	Compatibility *string           `json:"compatibility"`
	Schema        string            `json:"schema"`
	References    []SchemaReference `json:"references"`
	// Messages has the full names of a Protobuf schema's messages.
	Messages []string `json:"messages"`
}

// SchemaReference names a version of another subject that a schema uses.
type SchemaReference struct {
	// Name is what the schema calls it: an Avro type, a Protobuf import or a $ref.
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

// call makes a request about a subject, and explains its failure.
func (r Registry) call(ctx context.Context, subject, method, path, query string, body, reply any) error {
	values, _ := url.ParseQuery(query) // The callers' queries are well formed.
	return explainRegistry(ctx, r.Client.Call(ctx, method, path, values, body, reply), subject)
}

// SubjectNames lists the subjects that the user may describe.
func (c *Client) SubjectNames(ctx context.Context) ([]string, error) {
	names := []string{}
	err := c.registry.call(ctx, "", http.MethodGet, "/subjects", "", nil, &names)
	slices.Sort(names)
	return names, err
}

// Subjects lists the subjects of all contexts, with their latest versions.
func (c *Client) Subjects(ctx context.Context) ([]Subject, error) {
	names, err := c.SubjectNames(ctx)
	if err != nil {
		return nil, err
	}
	topics := c.topicsForSubjects(ctx)
	readable, err := c.readableSubjects(ctx, topics)
	if err != nil {
		return nil, err
	}
	subjects := []Subject{}
	for _, name := range names {
		subject, isReadable := readable[name]
		if !isReadable {
			subject = summarizeSubject(&registry.Version{Subject: name}, topics)
			subject.Type = ""
		}
		subjects = append(subjects, subject)
	}
	return subjects, nil
}

func (c *Client) readableSubjects(ctx context.Context, topics []string) (map[string]Subject, error) {
	subjects := make(map[string]Subject)
	for limit := subjectsPerRequest; ; {
		var versions []registry.Version
		query := url.Values{"subjectPrefix": {":*:"}, "latestOnly": {"true"}, "offset": {strconv.Itoa(len(subjects))}, "limit": {strconv.Itoa(limit)}}
		err := c.registry.Client.Call(ctx, http.MethodGet, "/schemas", query, nil, &versions)
		if registry.CodeOf(err) == registry.Unprocessable && limit > 1 {
			limit /= 2 // The reply was too large.
			continue
		} else if err != nil {
			return nil, explainRegistry(ctx, err, "")
		}
		known := len(subjects)
		for _, version := range versions {
			subjects[version.Subject] = summarizeSubject(&version, topics)
		}
		if len(versions) != limit || len(subjects) == known {
			return subjects, nil
		}
	}
}

// topicsForSubjects returns the sorted topics that subjects may belong to. There are none for an
// external registry, which can be used without a broker.
func (c *Client) topicsForSubjects(ctx context.Context) []string {
	if c.registry.IsExternal {
		return nil
	}
	topics, _ := c.TopicNames(ctx) // If the broker does not answer, the request to the registry reports that.
	slices.Sort(topics)
	return topics
}

func summarizeSubject(version *registry.Version, topics []string) Subject {
	subject := Subject{Name: version.Subject, Version: version.Version, ID: version.ID, Type: string(cmp.Or(version.Type, schema.Avro)), Topics: []string{}}
	_, name := cutContext(subject.Name)
	// A record's name has no dash, so the topic is all that comes before the last one.
	if dash := strings.LastIndexByte(name, '-'); dash > 0 {
		if _, exists := slices.BinarySearch(topics, name[:dash]); exists {
			subject.Topics = append(subject.Topics, name[:dash])
		}
	}
	return subject
}

// cutContext splits ":.CONTEXT:NAME" after its second colon. A plain name has an empty prefix.
func cutContext(subject string) (prefix, name string) {
	if !strings.HasPrefix(subject, ":.") {
		return "", subject
	}
	_, name, _ = strings.Cut(subject[1:], ":")
	return strings.TrimSuffix(subject, name), name
}

// SchemaVersion returns a version of a subject, or the latest for 0. It leaves Topics, Versions and
// Compatibility empty.
func (c *Client) SchemaVersion(ctx context.Context, subject string, number int32) (SubjectDetail, error) {
	return c.schemaVersion(ctx, subject, number, nil)
}

func (c *Client) schemaVersion(ctx context.Context, subject string, number int32, topics []string) (SubjectDetail, error) {
	version, err := c.registry.Client.Version(ctx, subject, cmp.Or(number, registry.Latest))
	if err != nil {
		return SubjectDetail{}, explainRegistry(ctx, err, subject)
	}
	detail := SubjectDetail{
		Subject: summarizeSubject(version, topics), GUID: version.GUID, Schema: version.Text,
		Versions: []int32{}, References: []SchemaReference{}, Messages: []string{},
	}
	for _, reference := range version.References {
		detail.References = append(detail.References, SchemaReference(reference))
	}
	if version.Type == schema.Protobuf {
		if parsed, err := c.registry.Client.Parse(ctx, version); err == nil {
			detail.Messages = nonNil(parsed.Messages())
		}
	}
	return detail, nil
}

// SubjectVersions returns the numbers of a subject's versions, with the soft-deleted ones if withDeleted is set.
func (c *Client) SubjectVersions(ctx context.Context, subject string, withDeleted bool) (numbers []int32, err error) {
	err = c.registry.call(ctx, subject, http.MethodGet, subjectPath(subject)+"/versions", fmt.Sprint("deleted=", withDeleted), nil, &numbers)
	return numbers, err
}

// DescribeSubject returns a version of a subject, or the latest for 0, with the subject's versions,
// compatibility level and topics.
func (c *Client) DescribeSubject(ctx context.Context, subject string, number int32) (SubjectDetail, error) {
	topics := c.topicsForSubjects(ctx)
	detail, err := c.schemaVersion(ctx, subject, number, topics)
	if err != nil {
		return SubjectDetail{}, err
	}
	versions, err := c.SubjectVersions(ctx, subject, false)
	if err != nil && KindOf(err) != NotFound { // A soft-deleted subject can still be shown by version.
		return SubjectDetail{}, err
	}
	detail.Versions = nonNil(versions)
	if level, err := c.Compatibility(ctx, subject); err == nil {
		detail.Compatibility = &level
	}
	if len(detail.Topics) == 0 {
		detail.Topics = c.topicsWritingWith(ctx, detail.Name, topics)
	}
	return detail, nil
}

// topicsWritingWith returns the topics whose newest record has a schema of the subject, among those
// that it can check within sampleTimeout.
func (c *Client) topicsWritingWith(ctx context.Context, subject string, topics []string) []string {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	isOfSubject := func(decoded *Decoded) bool { return decoded != nil && decoded.Subject == subject }
	return slices.DeleteFunc(nonNil(topics), func(topic string) bool {
		if ctx.Err() != nil || strings.HasPrefix(topic, "__") {
			return true
		}
		page, err := c.Records(ctx, PageQuery{Selection: Selection{Topic: topic, Decoder: c.NewDecoder(ctx, topic)}, Backward: true, Limit: 1})
		return err != nil || len(page.Records) == 0 || !isOfSubject(page.Records[0].KeyDecoded) && !isOfSubject(page.Records[0].ValueDecoded)
	})
}

// FindSchema returns a subject and a version that have the schema with an id or a GUID.
func (c *Client) FindSchema(ctx context.Context, id schema.ID) (subject string, number int32, err error) {
	version, err := c.registry.Client.Schema(ctx, id, "")
	if err == nil && version.Subject == "" { // An older registry does not name one.
		var users []registry.Version
		err = c.registry.Client.Call(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d/versions", version.ID), nil, nil, &users)
		if len(users) > 0 {
			version = &users[0]
		}
	}
	if registry.CodeOf(err) == registry.SchemaNotFound || err == nil && version.Subject == "" {
		return "", 0, errorf(NotFound, "no schema has the id %v", id)
	} else if err != nil {
		return "", 0, explainRegistry(ctx, err, "")
	}
	return version.Subject, version.Version, nil
}

func configPath(subject string) string {
	return strings.TrimSuffix("/config/"+url.PathEscape(subject), "/")
}

// Compatibility returns the compatibility level in force for a subject, or the registry's default for "".
func (c *Client) Compatibility(ctx context.Context, subject string) (string, error) {
	var reply struct {
		Level string `json:"compatibilityLevel"`
	}
	err := c.registry.call(ctx, subject, http.MethodGet, configPath(subject), "defaultToGlobal=true", nil, &reply)
	return reply.Level, err
}
