package node

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	loggerResource = kmsg.ConfigResourceTypeBrokerLogger
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
)

func (w *wire) describeConfigs(version int16, kind kmsg.ConfigResourceType, name string, keys ...string) kmsg.DescribeConfigsResponseResource {
	w.t.Helper()
	return ask[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{
		Version: version, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
	}).Resources[0]
}

// wantConfig checks one config, written as "VALUE from SOURCE".
func (w *wire) wantConfig(kind kmsg.ConfigResourceType, name, key, want string) {
	w.t.Helper()
	described := w.describeConfigs(4, kind, name, key)
	if len(described.Configs) != 1 {
		w.t.Fatalf("%s: got %+v", key, described)
	}
	if got := fmt.Sprint(*described.Configs[0].Value, " from ", described.Configs[0].Source); got != want {
		w.t.Errorf("%s is %s, want %s", key, got, want)
	}
}

// configEdits makes KEY=VALUE a set, KEY+=VALUE an append, KEY-=VALUE a subtraction and KEY a deletion.
func configEdits(kind kmsg.ConfigResourceType, name string, edits ...string) kmsg.IncrementalAlterConfigsRequestResource {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, edit := range edits {
		key, value, hasValue := strings.Cut(edit, "=")
		entry := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(key, "+-"), Value: &value}
		switch {
		case !hasValue:
			entry.Op, entry.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		case strings.HasSuffix(key, "+"):
			entry.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(key, "-"):
			entry.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		resource.Configs = append(resource.Configs, entry)
	}
	return resource
}

func (w *wire) editConfigs(resources ...kmsg.IncrementalAlterConfigsRequestResource) (codes []int16) {
	w.t.Helper()
	for _, result := range ask[*kmsg.IncrementalAlterConfigsResponse](w, &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: resources}).Resources {
		codes = append(codes, result.ErrorCode)
	}
	return codes
}

func (w *wire) mustEditConfigs(kind kmsg.ConfigResourceType, name string, edits ...string) {
	w.t.Helper()
	wantCode(w.t, w.editConfigs(configEdits(kind, name, edits...))[0], errcode.None)
}

func TestEveryVersionOfDescribeConfigsTellsDefaultsFromOverrides(t *testing.T) {
	w := startBroker(t, "minnow.topics", "orders").dial()
	w.mustEditConfigs(topicResource, "orders", "retention.ms=5")
	for version := range int16(5) {
		configs := w.describeConfigs(version, topicResource, "orders").Configs
		if len(configs) != 37 {
			t.Errorf("v%d: %d configs", version, len(configs))
		}
		configs = w.describeConfigs(version, topicResource, "orders", "retention.ms", "cleanup.policy", "unknown").Configs
		policy, retention := configs[0], configs[1]
		if len(configs) != 2 || *policy.Value != "delete" || *retention.Value != "5" ||
			version == 0 && (!policy.IsDefault || retention.IsDefault) ||
			version >= 1 && (retention.Source != kmsg.ConfigSourceDynamicTopicConfig || policy.ConfigSynonyms[0].Name != "log.cleanup.policy") ||
			version >= 3 && (policy.ConfigType != kmsg.ConfigTypeList || *policy.Documentation == "") {
			t.Errorf("v%d: %+v", version, configs)
		}
	}
}

func TestAConfigChangeActsAtOnceAndOutlivesARestart(t *testing.T) {
	b := startBroker(t, "minnow.topics", "orders")
	w := b.dial()
	wantProduce := func(code int16) {
		t.Helper()
		wantCode(t, w.produce("orders", 0, batchOf(batch.Plain(), strings.Repeat("x", 500))).ErrorCode, code)
	}
	wantProduce(errcode.None)
	w.mustEditConfigs(brokerResource, "", "message.max.bytes=100")
	wantProduce(errcode.MessageTooLarge)
	w.mustEditConfigs(brokerResource, "1", "message.max.bytes=1000")
	wantProduce(errcode.None)
	w.mustEditConfigs(topicResource, "orders", "max.message.bytes=200")
	wantProduce(errcode.MessageTooLarge)

	b.restart()
	w = b.dial()
	wantProduce(errcode.MessageTooLarge)
	w.mustEditConfigs(topicResource, "orders", "max.message.bytes")
	wantProduce(errcode.None)
	w.wantConfig(topicResource, "orders", "max.message.bytes", "1000 from DYNAMIC_BROKER_CONFIG")
	w.mustEditConfigs(brokerResource, "1", "message.max.bytes")
	wantProduce(errcode.MessageTooLarge)
	w.wantConfig(brokerResource, "1", "message.max.bytes", "100 from DYNAMIC_DEFAULT_BROKER_CONFIG")
}

func TestAlterConfigsReplacesWhatTheIncrementalCallEdits(t *testing.T) {
	w := startBroker(t, "minnow.topics", "orders").dial()
	for version := range int16(3) {
		w.mustEditConfigs(topicResource, "orders", "cleanup.policy+=compact")
		w.wantConfig(topicResource, "orders", "cleanup.policy", "delete,compact from DYNAMIC_TOPIC_CONFIG")
		w.mustEditConfigs(topicResource, "orders", "cleanup.policy-=delete")
		for _, step := range []struct {
			validateOnly bool
			want         string
		}{{true, "compact from DYNAMIC_TOPIC_CONFIG"}, {false, "delete from DEFAULT_CONFIG"}} {
			response := ask[*kmsg.AlterConfigsResponse](w, &kmsg.AlterConfigsRequest{
				Version: version, ValidateOnly: step.validateOnly, Resources: []kmsg.AlterConfigsRequestResource{{
					ResourceType: topicResource, ResourceName: "orders",
					Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.ms", Value: new("5")}},
				}},
			})
			wantCode(t, response.Resources[0].ErrorCode, errcode.None)
			w.wantConfig(topicResource, "orders", "cleanup.policy", step.want)
		}
		w.wantConfig(topicResource, "orders", "segment.ms", "5 from DYNAMIC_TOPIC_CONFIG")
	}
}

func TestEachConfigResourceIsRefusedByItself(t *testing.T) {
	w := startBroker(t, "minnow.topics", "orders,prices").dial()
	for _, test := range []struct {
		kind            kmsg.ConfigResourceType
		name, edit      string
		describe, alter int16
	}{
		{topicResource, "orders", "retention.ms=x", errcode.None, errcode.InvalidConfig},
		{topicResource, "absent", "retention.ms=1", errcode.UnknownTopicOrPartition, errcode.UnknownTopicOrPartition},
		{topicResource, "absent", "unknown=1", errcode.UnknownTopicOrPartition, errcode.InvalidConfig},
		{topicResource, "a b", "retention.ms=1", errcode.InvalidTopicException, errcode.InvalidTopicException},
		{topicResource, "", "retention.ms=1", errcode.InvalidTopicException, errcode.InvalidRequest},
		{brokerResource, "1", "num.partitions=2", errcode.None, errcode.InvalidRequest},
		{brokerResource, "1", "min.insync.replicas=2", errcode.None, errcode.InvalidConfig},
		{brokerResource, "", "min.insync.replicas", errcode.None, errcode.InvalidConfig},
		{brokerResource, "2", "log.retention.ms=1", errcode.InvalidRequest, errcode.InvalidRequest},
		{brokerResource, "-1", "log.retention.ms=1", errcode.InvalidRequest, errcode.InvalidRequest},
		{loggerResource, "1", "root=DEBUG", errcode.None, errcode.InvalidConfig},
		{loggerResource, "", "root=DEBUG", errcode.InvalidRequest, errcode.InvalidRequest},
		{groupResource, "g", "consumer.session.timeout.ms=50000", errcode.None, errcode.None},
		{groupResource, "g", "consumer.session.timeout.ms=5", errcode.None, errcode.InvalidConfig},
		{groupResource, "g", "consumer.session.timeout.ms", errcode.None, errcode.None},
		{kmsg.ConfigResourceTypeClientMetrics, "", "interval.ms=100", errcode.InvalidRequest, errcode.InvalidRequest},
		{64, "a", "a=1", errcode.InvalidRequest, errcode.InvalidRequest},
	} {
		described := w.describeConfigs(4, test.kind, test.name).ErrorCode
		altered := w.editConfigs(configEdits(test.kind, test.name, test.edit), configEdits(topicResource, "prices", "retention.ms=1"))
		if described != test.describe || !slices.Equal(altered, []int16{test.alter, errcode.None}) {
			t.Errorf("%+v: describing gives %d and altering %d", test, described, altered)
		}
	}
	twice := w.editConfigs(configEdits(brokerResource, "1", "a=1"), configEdits(brokerResource, "01", "b=1"))
	if !slices.Equal(twice, []int16{errcode.InvalidRequest, errcode.InvalidRequest}) {
		t.Errorf("one broker named twice: %d", twice)
	}
}

func TestConfigRequestsAreBounded(t *testing.T) {
	w := startBroker(t).dial()
	described := ask[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{Resources: slices.Repeat(
		[]kmsg.DescribeConfigsRequestResource{{ResourceType: brokerResource, ResourceName: "1", ConfigNames: []string{"node.id"}}}, 5000)}).Resources
	wantCode(t, described[0].ErrorCode, errcode.None)
	wantCode(t, described[4999].ErrorCode, errcode.PolicyViolation)
	wantCode(t, w.editConfigs(configEdits(brokerResource, "1", slices.Repeat([]string{"a"}, 10_001)...))[0], errcode.PolicyViolation)
}

func TestNoConfigIsWithoutEffectInSilence(t *testing.T) {
	b := startBroker(t, "minnow.topics", "orders", "num.network.threads", "3", "min.insync.replicas", "2")
	w := b.dial()
	w.wantConfig(brokerResource, "", "min.insync.replicas", "2 from DYNAMIC_DEFAULT_BROKER_CONFIG")
	w.mustEditConfigs(topicResource, "orders", "preallocate=true")
	w.mustEditConfigs(brokerResource, "1", "num.io.threads=9")
	w.mustEditConfigs(brokerResource, "", "min.insync.replicas=1")
	for _, name := range []string{"num.network.threads", "configs=preallocate", "configs=num.io.threads"} {
		eventually(t, "the log names "+name, func() bool { return strings.Contains(b.log.String(), name) })
	}
	b.restart()
	if !strings.Contains(b.log.String(), "min.insync.replicas has no effect") {
		t.Error("the log does not say that a dynamic config overrules a setting")
	}
}

func TestUserInterfacesFindTheBrokerConfigsTheyProbe(t *testing.T) {
	w := startBroker(t).dial()
	w.wantConfig(brokerResource, "1", "delete.topic.enable", "true from DEFAULT_CONFIG")
	w.wantConfig(loggerResource, "1", "root", "INFO from DYNAMIC_BROKER_LOGGER_CONFIG")
}

func TestListConfigResources(t *testing.T) {
	w := startBroker(t, "minnow.topics", "orders").dial()
	for _, test := range []struct {
		version int16
		kinds   []int8
		want    string
	}{
		{0, nil, "NONE"},
		{1, nil, "NONE 8:1 4:1 2:orders"},
		{1, []int8{2, 32, 2}, "NONE 2:orders"},
		{1, []int8{2, 1}, "UNSUPPORTED_VERSION"},
	} {
		response := ask[*kmsg.ListConfigResourcesResponse](w, &kmsg.ListConfigResourcesRequest{Version: test.version, ResourceTypes: test.kinds})
		words := []string{errcode.Name(response.ErrorCode)}
		for _, resource := range response.ConfigResources {
			words = append(words, fmt.Sprintf("%d:%s", resource.Type, resource.Name))
		}
		if got := strings.Join(words, " "); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
