package transcript

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Normaliser builds the trees for one run of a scenario against one broker.
type Normaliser struct {
	scope   Scope
	aliases map[string]string // by kind and actual value
	counts  map[string]int    // by kind
	peeking bool              // ids seen for the first time get no alias yet
}

// NewNormaliser returns a Normaliser that has seen no id yet.
func NewNormaliser(scope Scope) *Normaliser {
	n := &Normaliser{scope: scope, aliases: map[string]string{}, counts: map[string]int{}}
	n.alias("port", strconv.Itoa(scope.Port))
	return n
}

// NameTopic makes a topic's name the alias of its id, unless that has one.
func (n *Normaliser) NameTopic(id [16]byte, topic string) {
	if key := "id " + fmt.Sprint(id); n.aliases[key] == "" {
		n.aliases[key] = n.alias("topic "+n.withoutIDs(topic), key)
	}
}

// Reply builds the tree of a response that was decoded from body.
func (n *Normaliser) Reply(response kmsg.Response, body []byte) Field {
	api := kmsg.NameForKey(response.Key())
	root := n.tree(api, reflect.ValueOf(response).Elem())
	root.Label, root.Value = api, Answered
	// Decoding forgives trailing bytes, a null in place of an empty list and a
	// tag that holds its default. Encoding the reply again brings them to light.
	if again := response.AppendTo(nil); !bytes.Equal(again, body) {
		root.Children = append(root.Children, Field{Label: ".encoding", Value: fmt.Sprintf("%+d bytes", len(body)-len(again))})
	}
	return root
}

// Request renders a request on one line, without the fields that are 0, -1, false or empty.
func (n *Normaliser) Request(request kmsg.Request) string {
	api := kmsg.NameForKey(request.Key())
	tree := withoutZeros(n.tree(api+"Request", reflect.ValueOf(request).Elem()))
	return fmt.Sprintf("%s v%d %s", api, request.GetVersion(), tree)
}

func withoutZeros(node Field) Field {
	var kept []Field
	for _, child := range node.Children {
		zero := len(child.Children) == 0 && slices.Contains([]string{"0", "-1", "false", null, emptyText, noID}, child.Value)
		if !zero || strings.HasPrefix(child.Label, "[") || child.Label == ".Partition" {
			kept = append(kept, withoutZeros(child))
		}
	}
	node.Children = kept
	return node
}

// tree builds the tree of a value. Its path has field names only, such as
// Produce.Topics.Partitions.ErrorCode.
func (n *Normaliser) tree(path string, value reflect.Value) Field {
	if kind := value.Kind(); (kind == reflect.Pointer || kind == reflect.Slice) && value.IsNil() {
		return Field{Value: null}
	}
	value = reflect.Indirect(value)
	switch {
	case value.Kind() == reflect.Struct:
		return n.structure(path, value)
	case value.Kind() != reflect.Slice:
		return Field{Value: n.scalar(path, value)}
	case value.Type().Elem().Kind() != reflect.Uint8:
		return n.list(path, value)
	case strings.HasSuffix(path, ".RecordBatches"), strings.HasSuffix(path, ".Partitions.Records"):
		return n.batches(path, value.Bytes())
	}
	return Field{Value: n.text(string(value.Bytes()))}
}

func (n *Normaliser) structure(path string, value reflect.Value) Field {
	node := Field{Value: Present}
	for field, content := range value.Fields() {
		if tags, is := content.Interface().(kmsg.Tags); is {
			tags.Each(func(tag uint32, data []byte) {
				node.Children = append(node.Children, Field{Label: fmt.Sprintf(".tag%d", tag), Value: fmt.Sprintf("%x", data)})
			})
		} else if field.Name != "Version" {
			child := n.tree(path+"."+field.Name, content)
			child.Label = "." + field.Name
			node.Children = append(node.Children, child)
		}
	}
	if fetched, is := value.Interface().(kmsg.FetchResponseTopicPartition); is {
		markIdleAborts(node, fetched)
	}
	return node
}

func (n *Normaliser) list(path string, list reflect.Value) Field {
	var entries []reflect.Value
	for i := range list.Len() {
		if entry := list.Index(i); !n.scope.foreign(path, entry) {
			entries = append(entries, entry)
		}
	}
	ordered := !hashOrdered(path)
	if !ordered {
		n.sort(path, entries)
	}
	n.sort(path, hashOrderedTail(entries))
	node := Field{Value: Present}
	if len(entries) == 0 && list.Len() > 0 {
		node.Value = null // as kmsg decodes the list of a broker that has no foreign entries
	}
	var order []string
	repeats := map[string]int{}
	for i, entry := range entries {
		child := n.tree(path, entry)
		name := entryName(child, i)
		repeats[name]++
		if repeats[name] > 1 {
			name += "#" + strconv.Itoa(repeats[name])
		}
		child.Label = "[" + name + "]"
		node.Children = append(node.Children, child)
		order = append(order, name)
	}
	if ordered && len(order) > 1 {
		node.Children = append(node.Children, Field{Label: orderOf, Value: strings.Join(order, ",")})
	}
	return node
}

// sort orders entries by what they look like before their new ids have
// aliases, so that both sides then hand out aliases in the same order.
func (n *Normaliser) sort(path string, entries []reflect.Value) {
	defer func(before bool) { n.peeking = before }(n.peeking)
	n.peeking = true
	keys := make(map[reflect.Value]string, len(entries))
	for _, entry := range entries {
		node := n.tree(path, entry)
		keys[entry] = entryName(node, 0) + " " + node.String()
	}
	slices.SortStableFunc(entries, func(a, b reflect.Value) int { return cmp.Compare(keys[a], keys[b]) })
}

// entryName tells an entry from the others of its list.
func entryName(entry Field, index int) string {
	if len(entry.Children) == 0 {
		return strings.Trim(entry.Value, `"`)
	}
	for _, label := range []string{
		".Topic", ".TopicID", ".Partition", ".Group", ".GroupID", ".Key", ".TransactionalID", ".ResourceName", ".Name", ".Feature",
		".ApiKey", ".MemberID", ".NodeID", ".ReplicaID", ".FirstOffset", ".ProducerID", ".RelativeOffset",
	} {
		if field, has := entry.child(label); has && field.Value != null && field.Value != emptyText && field.Value != noID {
			return strings.Trim(field.Value, `"`)
		}
	}
	return strconv.Itoa(index)
}

// hashOrderedTail returns the entries that Kafka appends from a hash table to a list that is otherwise in order.
func hashOrderedTail(entries []reflect.Value) []reflect.Value {
	start := len(entries)
	for ; start > 0; start-- {
		topic, ok := reflect.TypeAssert[kmsg.DescribeTopicPartitionsResponseTopic](entries[start-1])
		if !ok || topic.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			break
		}
	}
	return entries[start:]
}

// hashOrdered reports whether Kafka fills the list from a hash table, which
// makes its order an accident of the names in it.
func hashOrdered(path string) bool {
	switch path {
	case "ApiVersions.SupportedFeatures", "ApiVersions.FinalizedFeatures",
		"Metadata.Topics", "DeleteTopics.Topics", "CreatePartitions.Topics",
		"Produce.Topics", "Produce.Topics.Partitions",
		"ListOffsets.Topics", "ListOffsets.Topics.Partitions", "OffsetForLeaderEpoch.Topics",
		"DeleteRecords.Topics", "DeleteRecords.Topics.Partitions",
		"DescribeLogDirs.Dirs.Topics", "DescribeLogDirs.Dirs.Topics.Partitions",
		"DescribeProducers.Topics.Partitions.ActiveProducers",
		"JoinGroup.Members", "DescribeGroups.Groups", "DescribeGroups.Groups.Members", "ListGroups.Groups", "DeleteGroups.Groups",
		"OffsetFetch.Topics", "OffsetFetch.Topics.Partitions", "OffsetFetch.Groups.Topics", "OffsetFetch.Groups.Topics.Partitions",
		"DescribeConfigs.Resources.Configs", "ListConfigResources.ConfigResources",
		"AddPartitionsToTxn.Topics", "AddPartitionsToTxn.Topics.Partitions", "AddPartitionsToTxn.Transactions",
		"AddPartitionsToTxn.Transactions.Topics", "AddPartitionsToTxn.Transactions.Topics.Partitions",
		"WriteTxnMarkers.Markers", "WriteTxnMarkers.Markers.Topics", "WriteTxnMarkers.Markers.Topics.Partitions",
		"DescribeTransactions.TransactionStates.Topics", "DescribeTransactions.TransactionStates.Topics.Partitions",
		"ConsumerGroupHeartbeat.Assignment.Topics", "ConsumerGroupHeartbeat.Assignment.Topics.Partitions",
		"ConsumerGroupDescribe.Groups", "ConsumerGroupDescribe.Groups.Members", "ConsumerGroupDescribe.Groups.Members.SubscribedTopics",
		"ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions", "ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions.Partitions",
		"ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions",
		"ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions.Partitions",
		"ShareGroupDescribe.Groups", "ShareGroupDescribe.Groups.Members", "ShareFetch.Topics", "ShareFetch.Topics.Partitions",
		"AlterShareGroupOffsets.Topics", "DescribeShareGroupOffsets.Groups.Topics", "DescribeShareGroupOffsets.Groups.Topics.Partitions",
		"AlterClientQuotas.Entries", "AlterClientQuotas.Entries.Entity",
		"DescribeClientQuotas.Entries", "DescribeClientQuotas.Entries.Entity", "DescribeClientQuotas.Entries.Values",
		"DescribeACLs.Resources", "DescribeACLs.Resources.ACLs", "DeleteACLs.Results.MatchingACLs",
		"DescribeUserSCRAMCredentials.Results", "DescribeUserSCRAMCredentials.Results.CredentialInfos", "AlterUserSCRAMCredentials.Results",
		"ElectLeaders.Topics", "SASLHandshake.SupportedMechanisms",
		"ListTransactions.TransactionStates", "ListTransactions.UnknownStateFilters":
		return true
	}
	return false
}
