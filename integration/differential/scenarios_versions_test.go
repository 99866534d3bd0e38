package differential

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func versionScenarios() []scenario {
	return append(saslScenarios(), []scenario{
		{name: "versions advertised", play: advertisedVersions, across: across(kmsg.ApiVersions)},
		{name: "versions too new", play: versionsTooNew},
		{name: "versions that Kafka removed", play: removedVersions},
		{name: "versions before record batches", play: versionsBeforeBatches},
		{name: "frames", play: oddFrames},
		{name: "frames pipelined", play: pipelinedFrames},
	}...)
}

func advertisedVersions(s *session) {
	s.send(apiVersions())
	for _, name := range []string{"", "-dash", "two words", "dot.", "a"} {
		s.send(apiVersions(), with{"ClientSoftwareName": name})
		s.send(apiVersions(), with{"ClientSoftwareVersion": name})
	}
	cluster := s.ask(&kmsg.DescribeClusterRequest{EndpointType: 1}).(*kmsg.DescribeClusterResponse).ClusterID
	s.send(apiVersions(), with{"ClusterID": cluster, "NodeID": 1})
	s.send(apiVersions(), with{"ClusterID": cluster, "NodeID": 2})
	s.send(apiVersions(), with{"ClusterID": "another", "NodeID": 1})
	s.send(apiVersions(), with{"ClusterID": cluster})
	s.send(apiVersions(), with{"NodeID": 1})
}

func versionsTooNew(s *session) {
	for _, request := range []kmsg.Request{apiVersions(), metadata(s.name("a")), fetch(s.name("a"), 0, 0), describeGroups(s.name("g"))} {
		s.send(request, with{"Version": s.version(kmsg.Key(request.Key())) + 1})
		s.send(request, with{"Version": 9999})
		s.send(request, with{"Version": -1})
	}
}

func removedVersions(s *session) {
	removed := map[kmsg.Key]int16{
		kmsg.ListOffsets: 0, kmsg.OffsetCommit: 1, kmsg.OffsetFetch: 0, kmsg.CreateTopics: 1, kmsg.DeleteTopics: 0,
		kmsg.OffsetForLeaderEpoch: 1, kmsg.WriteTxnMarkers: 0, kmsg.DescribeConfigs: 0, kmsg.DescribeLogDirs: 0,
	}
	for _, key := range slices.Sorted(maps.Keys(removed)) {
		for version := range removed[key] + 1 {
			s.send(key.Request(), with{"Version": version})
		}
	}
}

func versionsBeforeBatches(s *session) {
	topic := s.topic("a", 1)
	for version := range 3 {
		s.send(produce(topic, 0, s.batch("a")), with{"Version": version})
	}
	for version := range 4 {
		s.send(fetch(topic, 0, 0), with{"Version": version})
	}
	s.send(listOffsets(topic, 0, latest))
}

func oddFrames(s *session) {
	request := metadata(s.topic("a", 1))
	resized := func(frame []byte) []byte {
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		return frame
	}
	for _, edit := range []func([]byte) []byte{
		func(frame []byte) []byte { return resized(append(frame, 0, 0, 0)) },                    // bytes after the request
		func(frame []byte) []byte { return resized(frame[:len(frame)-6]) },                      // a body cut short
		func(frame []byte) []byte { return resized(frame[:10]) },                                // a header cut short
		func(frame []byte) []byte { return resized(frame[:4]) },                                 // nothing at all
		func(frame []byte) []byte { return slices.Replace(frame, 4, 6, 0x03, 0xe7) },            // an API that does not exist
		func(frame []byte) []byte { return slices.Replace(frame, 4, 6, 0xff, 0xff) },            // a negative one
		func(frame []byte) []byte { return slices.Replace(frame, 4, 8, 0, 62, 0, 0) },           // one for controllers only
		func(frame []byte) []byte { return slices.Replace(frame, 0, 1, 0xff) },                  // a negative size
		func(frame []byte) []byte { return slices.Replace(frame, 0, 1, 0x7f) },                  // a size above the limit
		func(frame []byte) []byte { return resized(slices.Replace(frame, 12, 22, 0xff, 0xff)) }, // a null client id
		func([]byte) []byte { return []byte("GET / HTTP/1.1\r\n\r\n") },
	} {
		s.sendEdited(request, edit)
	}
	request.UnknownTags.Set(77, []byte("from the future"))
	request.Topics[0].UnknownTags.Set(5, nil)
	s.send(request)
}

// pipelinedFrames puts a request that waits ahead of ones that do not.
func pipelinedFrames(s *session) {
	topic := s.topic("a", 2)
	for _, await := range []func() kmsg.Response{
		s.start(fetch(topic, 1, 0), with{"MinBytes": 1, "MaxWaitMillis": 200}),
		s.start(produce(topic, 0, s.batch("a"))),
		s.start(produce(topic, 0, s.batch("b", "c"))),
		s.start(produce(topic, 7, s.batch("d"))),
		s.start(listOffsets(topic, 0, latest)),
		s.start(produce(topic, 0, s.batch("e")), with{"Acks": 1}),
		s.start(fetch(topic, 0, 0)),
	} {
		await()
	}
}
