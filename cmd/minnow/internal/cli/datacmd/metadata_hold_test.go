package datacmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestTheOldConfigsInABackupDeleteNoRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.start(1)
	oldConfigs := map[string]map[string]*string{
		"brief": {"retention.ms": new("1")}, "small": {"retention.bytes": new("1")}, "table": {"cleanup.policy": new("compact")},
	}
	for topic, configs := range oldConfigs {
		s.createTopic(topic, 1, 1, configs)
	}
	s.minnow(cli.ExitSuccess, "backup", s.path("archive"), "--url", s.serveBackups(1))
	client := s.client()
	for topic := range oldConfigs {
		_, err := kadm.NewClient(client).AlterTopicConfigsState(s.ctx, nil, topic)
		s.must(err)
		for range 3 {
			s.must(client.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Key: []byte("key"), Value: []byte("value")}).FirstErr())
		}
	}
	s.stop(1)
	s.must(os.Remove(filepath.Join(s.dir(1), "metadata.db")))
	s.wantText(s.minnow(cli.ExitSuccess, "metadata", "recover", "--backup", s.path("archive"), "--yes", "--data-dir", s.dir(1)),
		"minnow topic alter brief --unset retention.bytes --config retention.ms=1")
	s.start(1)
	s.must(s.nodes[1].Expire(s.ctx))
	for topic := range oldConfigs {
		if first := nodetest.Consume(t, s.client(kgo.ConsumeTopics(topic)), 1)[0]; first.Offset != 0 {
			t.Errorf("%s begins at offset %d", topic, first.Offset)
		}
	}
}
