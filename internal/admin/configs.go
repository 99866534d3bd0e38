package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/units"
)

const cleanupPolicy = "cleanup.policy"

func isCompacted(policy string) bool { return strings.Contains(policy, "compact") }

// Where a config's value comes from.
const (
	SourceTopic   = "topic"   // set on the topic
	SourceBroker  = "broker"  // set on the running broker
	SourceCluster = "cluster" // set on all running brokers
	SourceStatic  = "static"  // in the settings that the broker started with
	SourceDefault = "default"
)

// Config is one config of a topic.
type Config struct {
	Name string `json:"name"`
	// Value is null if there is none, or it is sensitive.
	Value *string `json:"value"`
	// Source is topic, broker, cluster, static or default.
	Source string `json:"source"`
	// Default is the value that applies if the topic sets none. It is null if the broker does not report it.
	Default *string `json:"default"`
	// Type is Kafka's, such as boolean, long or list.
	Type          string `json:"type"`
	ReadOnly      bool   `json:"readOnly"`
	Sensitive     bool   `json:"sensitive"`
	Documentation string `json:"documentation"`
}

// TopicConfigs returns every config of a topic, set or not.
func (c *Client) TopicConfigs(ctx context.Context, topic string) ([]Config, error) {
	described, err := c.describeConfigs(ctx, kmsg.ConfigResourceTypeTopic, []string{topic})
	return described[topic], err
}

// configOfTopics returns one config's value by topic. It omits topics whose configs cannot be read.
func (c *Client) configOfTopics(ctx context.Context, topics []kmsg.MetadataResponseTopic, name string) map[string]string {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var names []string
	for _, topic := range topics {
		if allows(topic.AuthorizedOperations, kmsg.ACLOperationDescribeConfigs) {
			names = append(names, stringOf(topic.Topic))
		}
	}
	described, _ := c.describeConfigs(ctx, kmsg.ConfigResourceTypeTopic, names, name)
	values := make(map[string]string)
	for topic, configs := range described {
		for _, config := range configs {
			values[topic] = stringOf(config.Value)
		}
	}
	return values
}

// describeConfigs returns the configs that it could read, and the first error. Without keys
// it reads every config, with its default and documentation.
func (c *Client) describeConfigs(ctx context.Context, kind kmsg.ConfigResourceType, resources []string, keys ...string) (map[string][]Config, error) {
	described := make(map[string][]Config)
	if len(resources) == 0 {
		return described, nil
	}
	request := &kmsg.DescribeConfigsRequest{IncludeSynonyms: keys == nil, IncludeDocumentation: keys == nil}
	for _, name := range resources {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name, ConfigNames: keys})
	}
	response, err := askAnyBroker(ctx, c, *request, (*kmsg.DescribeConfigsRequest).RequestWith)
	if err != nil {
		return described, c.failure(err, "", "read configs")
	}
	for _, resource := range response.Resources {
		err = cmp.Or(err, c.failure(kerr.ErrorForCode(resource.ErrorCode), stringOf(resource.ErrorMessage),
			"read the configs of %s %q", strings.ToLower(kind.String()), resource.ResourceName))
		configs := []Config{}
		for _, entry := range resource.Configs {
			configs = append(configs, configOf(entry))
		}
		slices.SortFunc(configs, func(a, b Config) int { return cmp.Compare(a.Name, b.Name) })
		described[resource.ResourceName] = configs
	}
	return described, err
}

func configOf(entry kmsg.DescribeConfigsResponseResourceConfig) Config {
	config := Config{
		Name: entry.Name, Value: entry.Value, Default: entry.Value, Source: SourceDefault, Type: strings.ToLower(entry.ConfigType.String()),
		ReadOnly: entry.ReadOnly, Sensitive: entry.IsSensitive, Documentation: stringOf(entry.Documentation),
	}
	switch entry.Source {
	case kmsg.ConfigSourceDynamicTopicConfig:
		config.Source, config.Default = SourceTopic, nil
		// A synonym with another name may have another unit, as log.retention.hours has.
		for _, synonym := range entry.ConfigSynonyms {
			sameUnit := strings.HasSuffix(entry.Name, ".ms") == strings.HasSuffix(synonym.Name, ".ms")
			if synonym.Source != kmsg.ConfigSourceDynamicTopicConfig {
				if sameUnit {
					config.Default = synonym.Value
				}
				break
			}
		}
	case kmsg.ConfigSourceDynamicBrokerConfig:
		config.Source = SourceBroker
	case kmsg.ConfigSourceDynamicDefaultBrokerConfig:
		config.Source = SourceCluster
	case kmsg.ConfigSourceStaticBrokerConfig:
		config.Source = SourceStatic
	}
	return config
}

// configChanges maps a resource and a config name to the new value. Nil restores the default.
type configChanges map[string]map[string]*string

func (c *Client) alterConfigs(ctx context.Context, kind kmsg.ConfigResourceType, changes configChanges, dryRun bool) error {
	request := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: dryRun}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
		for _, key := range slices.Sorted(maps.Keys(changes[name])) {
			entry := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: changes[name][key]}
			if entry.Value == nil {
				entry.Op = kmsg.IncrementalAlterConfigOpDelete
			}
			resource.Configs = append(resource.Configs, entry)
		}
		if len(resource.Configs) > 0 {
			request.Resources = append(request.Resources, resource)
		}
	}
	if len(request.Resources) == 0 {
		return nil
	}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "change configs")
	}
	for _, resource := range response.Resources {
		err = cmp.Or(err, c.failure(kerr.ErrorForCode(resource.ErrorCode), stringOf(resource.ErrorMessage),
			"change the configs of %s %q", strings.ToLower(kind.String()), resource.ResourceName))
	}
	return err
}

// parseConfigValues converts typed durations and sizes, such as "7 days", to numbers.
func parseConfigValues(typed map[string]*string) (map[string]*string, error) {
	parsed := maps.Clone(typed)
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		if typed[name] == nil {
			continue
		}
		value, err := units.ParseConfig(name, *typed[name])
		if err != nil {
			return nil, errorf(Invalid, "%v", err).withCode(kerr.InvalidConfig.Message)
		}
		parsed[name] = &value
	}
	return parsed, nil
}
