package api

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// A few bytes of a DescribeConfigs request can ask for hundreds of configs, so its response has
// limits.
const (
	// maxDescribedConfigs bounds the work of one request. It has room for 27,000 topics.
	maxDescribedConfigs = 1_000_000
	// describedConfigBytes is the memory that one config or synonym takes in a response.
	describedConfigBytes = 200
)

func (s *Server) describeConfigs(ctx context.Context, _ *Call, request *kmsg.DescribeConfigsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeConfigsResponse()
	image, settings := s.Metadata.Image(), s.Settings()
	described, remainingBytes := 0, maxRequestBytes(settings)
	tooMany := errcode.New(errcode.PolicyViolation,
		"one request can describe at most %d configs, in %d bytes of memory: split it", maxDescribedConfigs, remainingBytes)
	for _, resource := range request.Resources {
		var entries []config.Entry
		var err error = tooMany
		if described < maxDescribedConfigs && remainingBytes > 0 {
			entries, err = s.configsOf(ctx, resource, image, settings)
			described += len(entries)
		}
		result := kmsg.DescribeConfigsResponseResource{
			ResourceType: resource.ResourceType, ResourceName: resource.ResourceName,
			ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		}
		if result.ErrorMessage == nil {
			result.ErrorMessage = noMessage()
		}
		wanted := make(map[string]bool, len(resource.ConfigNames))
		for _, name := range resource.ConfigNames {
			wanted[name] = true
		}
		for _, entry := range entries {
			if len(wanted) == 0 || wanted[entry.Name] {
				listed := describedConfig(entry, request)
				result.Configs = append(result.Configs, listed)
				remainingBytes -= int64(describedConfigBytes*(1+len(listed.ConfigSynonyms)) + textBytes(listed.Value) + textBytes(listed.Documentation))
			}
		}
		response.Resources = append(response.Resources, result)
	}
	return response
}

func textBytes(text *string) int {
	if text == nil {
		return 0
	}
	return len(*text)
}

func (s *Server) configsOf(ctx context.Context, resource kmsg.DescribeConfigsRequestResource, image *metadata.Image, settings *config.Settings) ([]config.Entry, error) {
	switch kind, name := resource.ResourceType, resource.ResourceName; {
	case kind == kmsg.ConfigResourceTypeTopic:
		if err := metadata.ValidateTopicName(name); err != nil {
			return nil, err
		}
		topic := image.Topic(name)
		if topic == nil {
			return nil, &errcode.Error{Code: errcode.UnknownTopicOrPartition}
		}
		return settings.DescribeTopic(topic.Configs), nil
	case kind == kmsg.ConfigResourceTypeBroker && name == "":
		return settings.DescribeClusterDefaults(), nil
	case name == "":
		return nil, errcode.New(errcode.InvalidRequest, "the resource has no name")
	case kind == kmsg.ConfigResourceTypeBroker || kind == kmsg.ConfigResourceTypeBrokerLogger:
		if id, err := strconv.ParseInt(name, 10, 32); err != nil || int32(id) != s.nodeID {
			return nil, errcode.New(errcode.InvalidRequest, "this is broker %d, and a broker describes only itself", s.nodeID)
		}
		if kind == kmsg.ConfigResourceTypeBrokerLogger {
			return []config.Entry{{Name: "root", Value: new(s.logLevel(ctx)), Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig}}, nil
		}
		return settings.DescribeBroker(), nil
	case kind == kmsg.ConfigResourceTypeGroupConfig:
		return settings.DescribeGroup(image.GroupConfigs(name)), nil
	case kind == kmsg.ConfigResourceTypeClientMetrics:
		return config.DescribeClientMetrics(), nil
	default:
		return nil, errcode.New(errcode.InvalidRequest, "there is no resource type %d", kind)
	}
}

// logLevel returns the level of the broker's one logger. Kafka spells levels as slog does.
func (s *Server) logLevel(ctx context.Context) string {
	for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError} {
		if s.Logger.Enabled(ctx, level) {
			return level.String()
		}
	}
	return "OFF"
}

func describedConfig(entry config.Entry, request *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	described := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ConfigType: entry.Type, ReadOnly: entry.ReadOnly, IsSensitive: entry.Sensitive,
		Source: entry.Source, IsDefault: entry.Source == kmsg.ConfigSourceDefaultConfig,
	}
	switch {
	case entry.Source == kmsg.ConfigSourceDynamicBrokerLoggerConfig:
		described.Documentation = noMessage()
	case request.IncludeDocumentation && entry.Help != "":
		described.Documentation = new(entry.Help)
	}
	if request.IncludeSynonyms {
		for _, synonym := range entry.Synonyms {
			described.ConfigSynonyms = append(described.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: synonym.Name, Value: synonym.Value, Source: synonym.Source,
			})
		}
	}
	return described
}

func (s *Server) listConfigResources(_ context.Context, call *Call, request *kmsg.ListConfigResourcesRequest) kmsg.Response {
	response := kmsg.NewPtrListConfigResourcesResponse()
	// Version 0 lists only client metrics subscriptions (KIP-714), and Minnow has none.
	if request.Version == 0 {
		return response
	}
	all := len(request.ResourceTypes) == 0
	wanted := map[kmsg.ConfigResourceType]bool{
		kmsg.ConfigResourceTypeTopic: all, kmsg.ConfigResourceTypeBroker: all, kmsg.ConfigResourceTypeBrokerLogger: all,
		kmsg.ConfigResourceTypeClientMetrics: all, kmsg.ConfigResourceTypeGroupConfig: all,
	}
	for _, kind := range request.ResourceTypes {
		if _, known := wanted[kmsg.ConfigResourceType(kind)]; !known {
			response.ErrorCode = errcode.UnsupportedVersion
			return response
		}
		wanted[kmsg.ConfigResourceType(kind)] = true
	}

	add := func(kind kmsg.ConfigResourceType, name string) {
		response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	image := s.Metadata.Image()
	for _, kind := range []kmsg.ConfigResourceType{kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeBroker} {
		for _, broker := range image.Brokers() {
			if _, live := call.liveAddressOf(broker); live && wanted[kind] {
				add(kind, strconv.Itoa(int(broker.ID)))
			}
		}
	}
	if wanted[kmsg.ConfigResourceTypeGroupConfig] {
		for id := range image.ConfiguredGroups() {
			add(kmsg.ConfigResourceTypeGroupConfig, id)
		}
	}
	if wanted[kmsg.ConfigResourceTypeTopic] {
		for topic := range image.Topics() {
			add(kmsg.ConfigResourceTypeTopic, topic.Name)
		}
	}
	return response
}

func isLateAlterConfigs(ctx context.Context, s *Server, call *Call, r *kmsg.AlterConfigsRequest) bool {
	names := namesOf(r.Resources, func(item kmsg.AlterConfigsRequestResource) string { return item.ResourceName })
	return s.isAbandoned(ctx, call, kmsg.AlterConfigs, names...)
}

func isLateIncrementalAlterConfigs(ctx context.Context, s *Server, call *Call, r *kmsg.IncrementalAlterConfigsRequest) bool {
	names := namesOf(r.Resources, func(item kmsg.IncrementalAlterConfigsRequestResource) string { return item.ResourceName })
	return s.isAbandoned(ctx, call, kmsg.IncrementalAlterConfigs, names...)
}
