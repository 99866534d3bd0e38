//go:build synctests

package activity_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
)

func TestARestartedBrokerShowsItsOwnOutageInTheTimeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := nodetest.NewSimulatedCluster(t)
		cluster.Start(1, 2, 3)
		cluster.CreateTopic("t", []int32{1, 2, 3})
		cluster.Stop(1)
		<-time.After(time.Minute)
		restartedAt := time.Now()
		cluster.Start(1)

		client, err := admin.New(kgo.SeedBrokers("node1:9092"), kgo.Dialer(cluster.DialContext))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		var timeline report.Timeline
		answers, err := client.Reports(t.Context(), report.TimelineName)
		if err != nil || answers[0].Decode(&timeline) != nil {
			t.Fatal(answers, err)
		}
		for _, want := range []string{`Topic "t" was created`, `The leaders of "t" changed`, "Broker 1 "} {
			if !slices.ContainsFunc(timeline.Events, func(e report.Event) bool { return strings.HasPrefix(e.Summary, want) && e.Time.Before(restartedAt) }) {
				t.Errorf("%q is not before the restart in %+v", want, timeline.Events)
			}
		}
	})
}
