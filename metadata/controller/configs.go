package controller

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

// configResource is a topic, broker or group that has configs.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// alteration is the change to one resource in an AlterConfigs or IncrementalAlterConfigs
// request (KIP-339).
type alteration struct {
	configResource
	edits []config.Edit
	// replace is true for AlterConfigs, which discards the existing configs.
	replace bool
}

// inertConfigs is the effect of storing configs that Minnow does not act on.
type inertConfigs struct {
	resource, names string
}

func (o *outcome) warnOfInertConfigs(resource string, names []string) {
	if len(names) > 0 {
		// A client can send broker config names of any length.
		o.effects = append(o.effects, inertConfigs{resource, fmt.Sprintf("%.1000s", strings.Join(names, ","))})
	}
}

func (c *machine) initialConfigsRecord() *record.Record {
	minISR := strconv.Itoa(int(c.static.Topic(nil).MinInSyncReplicas))
	return metadata.BrokerConfigsRecord(metadata.ClusterWide, map[string]string{metadata.MinISRConfig: minISR})
}

func (c *machine) alterConfigs(request *kmsg.AlterConfigsRequest) outcome {
	alterations := make([]alteration, len(request.Resources))
	for i, resource := range request.Resources {
		alterations[i] = alteration{configResource: configResource{resource.ResourceType, resource.ResourceName}, replace: true}
		for _, entry := range resource.Configs {
			alterations[i].edits = append(alterations[i].edits, config.Edit{Name: entry.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: entry.Value})
		}
	}
	decision, errs := c.alterAll(alterations, request.ValidateOnly)
	response := kmsg.NewPtrAlterConfigsResponse()
	for i, a := range alterations {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: a.kind, ResourceName: a.name, ErrorCode: errcode.Of(errs[i]), ErrorMessage: errcode.MessageOf(errs[i]),
		})
	}
	decision.response = response
	return decision
}

func (c *machine) incrementalAlterConfigs(request *kmsg.IncrementalAlterConfigsRequest) outcome {
	alterations := make([]alteration, len(request.Resources))
	for i, resource := range request.Resources {
		alterations[i].configResource = configResource{resource.ResourceType, resource.ResourceName}
		for _, entry := range resource.Configs {
			alterations[i].edits = append(alterations[i].edits, config.Edit{Name: entry.Name, Op: entry.Op, Value: entry.Value})
		}
	}
	decision, errs := c.alterAll(alterations, request.ValidateOnly)
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, a := range alterations {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: a.kind, ResourceName: a.name, ErrorCode: errcode.Of(errs[i]), ErrorMessage: errcode.MessageOf(errs[i]),
		})
	}
	decision.response = response
	return decision
}

// alterAll handles each alteration independently, and returns an error or nil for each.
func (c *machine) alterAll(alterations []alteration, validateOnly bool) (outcome, []error) {
	errs := make([]error, len(alterations))
	if sumBy(alterations, func(a alteration) int { return max(1, len(a.edits)) }) > maxRequestItems {
		return outcome{}, slices.Repeat([]error{tooManyItems("changes of configs")}, len(alterations))
	}

	var decision outcome
	counts := countBy(alterations, func(a alteration) configResource { return a.canonical() })
	for i, a := range alterations {
		if counts[a.canonical()] > 1 {
			errs[i] = errcode.New(errcode.InvalidRequest, "the request names this resource more than once")
		} else {
			errs[i] = c.alter(a, &decision)
		}
	}
	if validateOnly {
		return outcome{}, errs
	}
	return decision, errs
}

// canonical normalizes a broker id, so that "1" and "01" count as the same resource.
func (r configResource) canonical() configResource {
	if id, err := strconv.Atoi(r.name); err == nil && r.kind == kmsg.ConfigResourceTypeBroker {
		r.name = strconv.Itoa(id)
	}
	return r
}

func (c *machine) alter(a alteration, decision *outcome) error {
	if err := config.CheckEdits(a.edits); err != nil {
		return err
	}
	switch a.kind {
	case kmsg.ConfigResourceTypeTopic:
		return c.alterTopic(a, decision)
	case kmsg.ConfigResourceTypeBroker:
		return c.alterBroker(a, decision)
	case kmsg.ConfigResourceTypeBrokerLogger:
		if _, err := c.brokerNamed(a.name); err != nil {
			return err
		}
		if a.replace {
			return errcode.New(errcode.InvalidRequest, "AlterConfigs does not take log levels")
		}
		return a.refuseValues("log levels cannot be changed while Minnow runs")
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.alterGroup(a, decision)
	case kmsg.ConfigResourceTypeClientMetrics:
		return a.refuseValues("this version of Minnow does not collect metrics from clients")
	default:
		return errcode.New(errcode.InvalidRequest, "there is no resource type %d", a.kind)
	}
}

// refuseValues handles a resource type for which Minnow stores no configs. Deleting a config
// succeeds, and setting one fails.
func (a alteration) refuseValues(reason string) error {
	switch {
	case a.name == "":
		return errcode.New(errcode.InvalidRequest, "the resource has no name")
	case slices.ContainsFunc(a.edits, func(edit config.Edit) bool { return edit.Op != kmsg.IncrementalAlterConfigOpDelete }):
		return errcode.New(errcode.InvalidConfig, "%s", reason)
	}
	return nil
}

// alterTopic checks in Kafka's order: the name, the configs, and last that the topic exists.
func (c *machine) alterTopic(a alteration, decision *outcome) error {
	if a.name == "" {
		return errcode.New(errcode.InvalidRequest, "the topic has no name: defaults for all topics are broker configs")
	}
	if err := metadata.ValidateTopicName(a.name); err != nil {
		return err
	}
	var current map[string]string
	topic := c.image.Topic(a.name)
	if topic != nil {
		current = topic.Configs
	}
	next, err := config.EditTopic(a.base(current), a.edits)
	if err == nil {
		err = c.checkSchemaConfigs(a.name, next)
	}
	switch {
	case err != nil:
		return err
	case topic == nil:
		return errcode.New(errcode.UnknownTopicOrPartition, "topic %q does not exist", a.name)
	case !maps.Equal(next, current):
		decision.records = append(decision.records, metadata.TopicConfigsRecord(topic.ID, next))
		decision.warnOfInertConfigs("topic "+a.name, config.InertTopicConfigs(changedConfigs(current, next)))
	}
	return nil
}

func (c *machine) alterBroker(a alteration, decision *outcome) error {
	id, resource, edit := metadata.ClusterWide, "all brokers", c.settings().EditClusterDefaults
	if a.name != "" {
		var err error
		if id, err = c.brokerNamed(a.name); err != nil {
			return err
		}
		resource = fmt.Sprint("broker ", id)
		edit = c.static.WithDynamic(c.image.BrokerConfigs(metadata.ClusterWide), c.image.BrokerConfigs(id)).EditBroker
	}
	current := c.image.BrokerConfigs(id)
	next, err := edit(a.base(current), a.edits)
	_, hasMinISR := next[metadata.MinISRConfig]
	switch {
	case err != nil:
		return err
	case id == metadata.ClusterWide && !hasMinISR:
		return errcode.New(errcode.InvalidConfig, "the cluster-wide %s can be changed but not removed", metadata.MinISRConfig)
	case id != metadata.ClusterWide && slices.ContainsFunc(a.edits, func(edit config.Edit) bool { return edit.Name == metadata.MinISRConfig }):
		return errcode.New(errcode.InvalidConfig, "%s can be set for the cluster or for a topic, but not for one broker", metadata.MinISRConfig)
	case !maps.Equal(next, current):
		decision.records = append(decision.records, metadata.BrokerConfigsRecord(id, next))
		decision.warnOfInertConfigs(resource, config.InertBrokerConfigs(changedConfigs(current, next)))
	}
	return nil
}

func (c *machine) brokerNamed(name string) (int32, error) {
	id, err := strconv.ParseInt(name, 10, 32)
	if err != nil || c.image.Broker(int32(id)) == nil {
		return 0, errcode.New(errcode.InvalidRequest, "%q is not the id of a broker", name)
	}
	return int32(id), nil
}

// base returns the configs that the edits apply to.
func (a alteration) base(current map[string]string) map[string]string {
	if a.replace {
		return nil
	}
	return current
}

// changedConfigs returns the entries of next that are new or have a different value than in
// current.
func changedConfigs(current, next map[string]string) map[string]string {
	changed := maps.Clone(next)
	maps.DeleteFunc(changed, func(name, value string) bool {
		old, ok := current[name]
		return ok && old == value
	})
	return changed
}

const (
	// maxConfiguredGroups bounds the groups that have configs of their own.
	maxConfiguredGroups = 100_000
	// maxGroupIDBytes is the longest string of the protocol.
	maxGroupIDBytes = 1<<15 - 1
)

func (c *machine) alterGroup(a alteration, decision *outcome) error {
	if a.name == "" || len(a.name) > maxGroupIDBytes {
		return errcode.New(errcode.InvalidRequest, "a group's id must have from 1 to %d bytes", maxGroupIDBytes)
	}
	current := c.image.GroupConfigs(a.name)
	next, err := c.settings().EditGroup(a.base(current), a.edits)
	switch {
	case err != nil:
		return err
	case maps.Equal(next, current):
	case current == nil && c.image.ConfiguredGroupCount()+len(decision.records) >= maxConfiguredGroups:
		return errcode.New(errcode.PolicyViolation, "at most %d groups can have configs: delete those of some others", maxConfiguredGroups)
	default:
		decision.records = append(decision.records, metadata.GroupConfigsRecord(a.name, next))
		decision.warnOfInertConfigs("group "+a.name, config.InertGroupConfigs(changedConfigs(current, next)))
	}
	return nil
}
