package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker
	loggerResource = kmsg.ConfigResourceTypeBrokerLogger
	groupResource  = kmsg.ConfigResourceTypeGroupConfig
)

// wantConfig checks one config, written as "VALUE from SOURCE".
func wantConfig(w *nodetest.Wire, kind kmsg.ConfigResourceType, name, key, want string) {
	w.T.Helper()
	described := w.DescribeConfigs(4, kind, name, key)
	if len(described.Configs) != 1 {
		w.T.Fatalf("%s: got %+v", key, described)
	}
	if got := fmt.Sprint(*described.Configs[0].Value, " from ", described.Configs[0].Source); got != want {
		w.T.Errorf("%s is %s, want %s", key, got, want)
	}
}

func TestEveryVersionOfDescribeConfigsTellsDefaultsFromOverrides(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "orders").Dial()
	w.MustEditConfigs(topicResource, "orders", "retention.ms=5")
	for version := range int16(5) {
		configs := w.DescribeConfigs(version, topicResource, "orders").Configs
		if len(configs) != 37 {
			t.Errorf("v%d: %d configs", version, len(configs))
		}
		configs = w.DescribeConfigs(version, topicResource, "orders", "retention.ms", "cleanup.policy", "unknown").Configs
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
	b := nodetest.Start(t, "minnow.topics", "orders")
	w := b.Dial()
	wantProduce := func(code int16) {
		t.Helper()
		nodetest.WantCode(t, w.Produce("orders", 0, nodetest.BatchOf(batch.Plain(), strings.Repeat("x", 500))).ErrorCode, code)
	}
	wantProduce(errcode.None)
	w.MustEditConfigs(brokerResource, "", "message.max.bytes=100")
	wantProduce(errcode.MessageTooLarge)
	w.MustEditConfigs(brokerResource, "1", "message.max.bytes=1000")
	wantProduce(errcode.None)
	w.MustEditConfigs(topicResource, "orders", "max.message.bytes=200")
	wantProduce(errcode.MessageTooLarge)

	b.Restart()
	w = b.Dial()
	wantProduce(errcode.MessageTooLarge)
	w.MustEditConfigs(topicResource, "orders", "max.message.bytes")
	wantProduce(errcode.None)
	wantConfig(w, topicResource, "orders", "max.message.bytes", "1000 from DYNAMIC_BROKER_CONFIG")
	w.MustEditConfigs(brokerResource, "1", "message.max.bytes")
	wantProduce(errcode.MessageTooLarge)
	wantConfig(w, brokerResource, "1", "message.max.bytes", "100 from DYNAMIC_DEFAULT_BROKER_CONFIG")
}

func TestAlterConfigsReplacesWhatTheIncrementalCallEdits(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "orders").Dial()
	for version := range int16(3) {
		w.MustEditConfigs(topicResource, "orders", "cleanup.policy+=compact")
		wantConfig(w, topicResource, "orders", "cleanup.policy", "delete,compact from DYNAMIC_TOPIC_CONFIG")
		w.MustEditConfigs(topicResource, "orders", "cleanup.policy-=delete")
		for _, step := range []struct {
			validateOnly bool
			want         string
		}{{true, "compact from DYNAMIC_TOPIC_CONFIG"}, {false, "delete from DEFAULT_CONFIG"}} {
			response := nodetest.Ask[*kmsg.AlterConfigsResponse](w, &kmsg.AlterConfigsRequest{
				Version: version, ValidateOnly: step.validateOnly, Resources: []kmsg.AlterConfigsRequestResource{{
					ResourceType: topicResource, ResourceName: "orders",
					Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.ms", Value: new("5")}},
				}},
			})
			nodetest.WantCode(t, response.Resources[0].ErrorCode, errcode.None)
			wantConfig(w, topicResource, "orders", "cleanup.policy", step.want)
		}
		wantConfig(w, topicResource, "orders", "segment.ms", "5 from DYNAMIC_TOPIC_CONFIG")
	}
}

func TestEachConfigResourceIsRefusedByItself(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "orders,prices").Dial()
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
		described := w.DescribeConfigs(4, test.kind, test.name).ErrorCode
		altered := w.EditConfigs(nodetest.ConfigEdits(test.kind, test.name, test.edit), nodetest.ConfigEdits(topicResource, "prices", "retention.ms=1"))
		if described != test.describe || !slices.Equal(altered, []int16{test.alter, errcode.None}) {
			t.Errorf("%+v: describing gives %d and altering %d", test, described, altered)
		}
	}
	twice := w.EditConfigs(nodetest.ConfigEdits(brokerResource, "1", "a=1"), nodetest.ConfigEdits(brokerResource, "01", "b=1"))
	if !slices.Equal(twice, []int16{errcode.InvalidRequest, errcode.InvalidRequest}) {
		t.Errorf("one broker named twice: %d", twice)
	}
}

func TestConfigRequestsAreBounded(t *testing.T) {
	w := nodetest.Start(t).Dial()
	described := nodetest.Ask[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{Resources: slices.Repeat(
		[]kmsg.DescribeConfigsRequestResource{{ResourceType: brokerResource, ResourceName: "1", ConfigNames: []string{"node.id"}}}, 5000)}).Resources
	nodetest.WantCode(t, described[0].ErrorCode, errcode.None)
	nodetest.WantCode(t, described[4999].ErrorCode, errcode.PolicyViolation)
	nodetest.WantCode(t, w.EditConfigs(nodetest.ConfigEdits(brokerResource, "1", slices.Repeat([]string{"a"}, 10_001)...))[0], errcode.PolicyViolation)
}

func TestNoConfigIsWithoutEffectInSilence(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "orders", "num.network.threads", "3", "min.insync.replicas", "2")
	w := b.Dial()
	wantConfig(w, brokerResource, "", "min.insync.replicas", "2 from DYNAMIC_DEFAULT_BROKER_CONFIG")
	w.MustEditConfigs(topicResource, "orders", "preallocate=true")
	w.MustEditConfigs(brokerResource, "1", "num.io.threads=9")
	w.MustEditConfigs(brokerResource, "", "min.insync.replicas=1")
	for _, name := range []string{"num.network.threads", "configs=preallocate", "configs=num.io.threads"} {
		nodetest.Eventually(t, "the log names "+name, func() bool { return strings.Contains(b.Log.String(), name) })
	}
	b.Restart()
	if !strings.Contains(b.Log.String(), "min.insync.replicas has no effect") {
		t.Error("the log does not say that a dynamic config overrules a setting")
	}
}

func TestUserInterfacesFindTheBrokerConfigsTheyProbe(t *testing.T) {
	w := nodetest.Start(t).Dial()
	wantConfig(w, brokerResource, "1", "delete.topic.enable", "true from DEFAULT_CONFIG")
	wantConfig(w, loggerResource, "1", "root", "INFO from DYNAMIC_BROKER_LOGGER_CONFIG")
}

func TestListConfigResources(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "orders").Dial()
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
		response := nodetest.Ask[*kmsg.ListConfigResourcesResponse](w, &kmsg.ListConfigResourcesRequest{Version: test.version, ResourceTypes: test.kinds})
		words := []string{errcode.Name(response.ErrorCode)}
		for _, resource := range response.ConfigResources {
			words = append(words, fmt.Sprintf("%d:%s", resource.Type, resource.Name))
		}
		if got := strings.Join(words, " "); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
