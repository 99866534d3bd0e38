package report

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
)

// UplinkRouteName is a report from each broker that has an uplink, which says where its
// records go. Uplinks ask their upstreams for it, to find loops.
const UplinkRouteName = "uplink-route"

// AsksForUplinkRoute reports whether a request asks for that report.
func AsksForUplinkRoute(request *kmsg.DescribeClusterRequest) bool {
	var asked question
	return json.Unmarshal(field(&request.UnknownTags, protocol.ReportTag), &asked) == nil && asked.Name == UplinkRouteName
}
