package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// The times in these tests are those of synctest's clock, and so exact.

func TestClusterIsFoundedOnlyByAllItsVoters(t *testing.T) {
	for _, founders := range []string{threeVoters, "controller.quorum.bootstrap.servers=n1:9093,n2:9093,n3:9093"} {
		inCluster(t, func(c *cluster) {
			started := make(chan error, 2)
			for id := range int32(2) {
				m := c.add(id+1, founders)
				go func() { started <- c.launch(m) }()
			}
			<-time.After(30 * time.Second)
			if len(started) > 0 {
				c.t.Fatalf("two of three founded a cluster: %v", <-started)
			}
			c.add(3, founders)
			began := time.Now()
			c.start(3)
			noError(c.t, <-started)
			noError(c.t, <-started)
			if took := time.Since(began); took > 500*time.Millisecond {
				c.t.Errorf("founding took %v", took)
			}
			c.quorumIs("123")
			if brokers := c.awaitAgreement().Brokers(); len(brokers) != 3 {
				c.t.Errorf("%d brokers", len(brokers))
			}
		})
	}
}

func TestTopicCreatedThroughAnyNodeIsAtOnceOnAll(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		slow := c.running(c.controller().id)[0]
		slow.disk.delay.Store(int64(200 * time.Millisecond))
		for _, through := range c.running() {
			topic := c.create(through, fmt.Sprint("t", through.id), 3, 3)
			for _, m := range c.running() {
				if m.Image().TopicByID(topic.ID) == nil {
					c.t.Errorf("node %d lacks the topic created through node %d", m.id, through.id)
				}
			}
		}
		_, err := slow.Do(c.t.Context(), creating("huge", 1_000_000, 1))
		c.wantCode(err, errcode.PolicyViolation)
	})
}

func TestDeadNodeIsFencedAtOnce(t *testing.T) {
	for _, killsController := range []bool{true, false} {
		inClusterOfThree(t, func(c *cluster) {
			c.create(c.members[1], "t", 6, 3)
			for range 4 {
				victim := c.controller()
				if !killsController {
					victim = c.running(victim.id)[0]
				}
				c.kill(victim.id)
				c.within(250*time.Millisecond, "every node sees the victim fenced", func() bool {
					return !slices.ContainsFunc(c.running(), func(m *member) bool {
						return !m.Image().Broker(victim.id).Fenced || hasDuties(m.Image(), victim.id)
					})
				})
				c.start(victim.id)
				c.awaitAgreement()
			}
		})
	}
}

func TestSilentNodeIsFencedAfterItsSessionAndComesBack(t *testing.T) {
	for _, isolatesController := range []bool{true, false} {
		inClusterOfThree(t, func(c *cluster) {
			c.create(c.members[1], "t", 6, 3)
			victim := c.controller()
			if !isolatesController {
				victim = c.running(victim.id)[0]
			}
			survivor := c.running(victim.id)[0]
			c.isolate(victim.id)
			refused := make(chan error, 1)
			go func() {
				ctx, cancel := context.WithTimeout(c.t.Context(), 3*time.Second)
				defer cancel()
				_, err := victim.Do(ctx, creating("lost", 1, 1))
				refused <- err
			}()
			<-time.After(2 * time.Second)
			if survivor.Image().Broker(victim.id).Fenced {
				c.t.Fatal("fenced before the session was over")
			}
			// A split vote costs one more election timeout, or two.
			c.within(5*time.Second, "the victim is fenced", func() bool { return !hasDuties(survivor.Image(), victim.id) })
			c.wantCode(<-refused, errcode.RequestTimedOut)
			c.create(survivor, "kept", 1, 1)

			term := survivor.status().Term
			c.network.heal()
			if image := c.awaitAgreement(); image.Topic("kept") == nil || image.Broker(victim.id).Epoch != victim.epoch || survivor.status().Term != term {
				c.t.Errorf("term %d became %d, with\n%s", term, survivor.status().Term, dump(image))
			}
		})
	}
}

func TestSlowDiskCausesNoFailoverButAStuckOneDoes(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		first := c.controller()
		term := first.status().Term
		for _, m := range c.running() {
			m.disk.delay.Store(int64(4 * time.Second))
		}
		before := first.Image().Offset()
		c.create(first, "slow", 1, 1)
		for _, m := range c.running() {
			m.disk.delay.Store(0)
		}
		if image := c.awaitAgreement(); first.status().Term != term || image.Offset() != before+1 {
			c.t.Fatalf("term %d became %d, and %d records were written", term, first.status().Term, image.Offset()-before)
		}

		first.disk.delay.Store(int64(time.Minute))
		c.create(c.running(first.id)[0], "stuck", 1, 1)
		if c.controller() == first {
			c.t.Error("the node with the stuck disk still leads")
		}
	})
}

func TestLaggingNodeGetsASnapshot(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		leader := c.controller()
		laggard := c.running(leader.id)[0]
		doomed := c.create(leader, "doomed", 1, 3)
		c.isolate(laggard.id)
		<-time.After(4 * time.Second)
		_, err := leader.Do(c.t.Context(), deleting("doomed"))
		noError(c.t, err)
		for range 600 {
			_, _, err := leader.AllocateProducerIDs(c.t.Context())
			noError(c.t, err)
		}
		c.network.heal()
		c.awaitAgreement()
		if laggard.snapshots.Load() != 1 || !laggard.Image().WasDeleted(doomed.ID) {
			c.t.Errorf("%d snapshots, and\n%s", laggard.snapshots.Load(), dump(laggard.Image()))
		}
		c.kill(1, 2, 3)
		c.start(1, 2, 3)
		c.awaitAgreement()
	})
}

func TestWipedVoterIsReplacedAndDistrusted(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		clusterID := c.awaitAgreement().ClusterID()
		for id := range int32(3) {
			c.create(c.members[1], fmt.Sprint("t", id), 3, 3)
			c.kill(id + 1)
			c.wipe(id + 1)
			c.start(id + 1)
			c.quorumIs("123")
			if image := c.awaitAgreement(); image.ClusterID() != clusterID || hasDuties(image, id+1) {
				c.t.Fatalf("after the wipe of node %d:\n%s", id+1, dump(image))
			}
		}
	})
}

func TestWipedVoterLendsNoMajority(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		c.kill(3)
		c.create(c.members[1], "only-on-1-and-2", 1, 1)
		c.kill(1, 2)
		c.wipe(1)
		started := make(chan error, 2)
		for _, id := range []int32{1, 3} {
			go func() { started <- c.launch(c.members[id]) }()
		}
		<-time.After(30 * time.Second)
		if len(started) > 0 {
			c.t.Fatalf("a wiped node and a stale one made a quorum: %v", <-started)
		}
		c.start(2)
		noError(c.t, <-started)
		noError(c.t, <-started)
		if c.awaitAgreement().Topic("only-on-1-and-2") == nil {
			c.t.Error("the topic is lost")
		}
	})
}

func TestNodeOfAnotherClusterIsRefused(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		ours := c.awaitAgreement().ClusterID()
		c.kill(3)
		stranger := c.members[3]
		refuses := func(want string) {
			c.t.Helper()
			if err := c.launch(stranger); err == nil || !strings.Contains(err.Error(), want) {
				c.t.Fatalf("got %v, want a refusal with %q", err, want)
			}
		}
		c.wipe(3)
		stranger.settings = []string{threeVoters, "minnow.cluster.id=another"}
		refuses(fmt.Sprintf("has cluster id %q, and this one %q", ours, "another"))

		// Even the right id does not help data that began as a cluster of its own.
		stranger.settings = []string{"minnow.cluster.id=" + ours}
		c.kill(1, 2) // It would join them if they dialled it.
		c.start(3)
		c.kill(3)
		c.start(1, 2)
		stranger.settings = []string{threeVoters}
		refuses("founded separately")
		c.create(c.members[1], "unharmed", 1, 1)
	})
}

func TestSecondNodeWithTheSameIDIsRefused(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		for id := range int32(3) {
			twin := c.add(9, "controller.quorum.bootstrap.servers=n1:9093")
			twin.id = id + 1
			if err := c.launch(twin); err == nil || !strings.Contains(err.Error(), "an id of its own") {
				c.t.Fatalf("a second node %d: %v", twin.id, err)
			}
		}
		c.quorumIs("123")
	})
}

func TestClusterGrowsFromOneNodeToThreeAndShrinksBack(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first := c.add(1)
		c.start(1)
		c.create(first, "t", 1, 1)
		c.add(2, "controller.quorum.bootstrap.servers=n1:9093")
		c.start(2)
		// Any member will do to join through.
		last := c.add(3, "controller.quorum.bootstrap.servers=n2:9093")
		c.wantCode(c.addVoter(first, 3), errcode.RequestTimedOut)
		c.start(3)
		c.quorumIs("1+2+3")
		noError(c.t, c.addVoter(last, 2))
		noError(c.t, c.addVoter(last, 3))
		c.wantCode(c.addVoter(last, 3), errcode.DuplicateVoter)
		c.quorumIs("123")

		c.kill(2)
		<-time.After(time.Second)
		c.wantCode(c.removeVoter(last, 3), errcode.InvalidRequest)
		c.start(2)
		noError(c.t, c.removeVoter(last, 1))
		c.wantCode(c.removeVoter(last, 1), errcode.VoterNotFound)
		noError(c.t, c.removeVoter(last, 2))
		c.wantCode(c.removeVoter(last, 3), errcode.InvalidRequest)
		c.quorumIs("3+1+2")

		c.kill(1, 2)
		<-time.After(6 * time.Minute)
		c.quorumIs("3")
		c.kill(3)
		c.start(3)
		// A node that was dropped finds its way back.
		c.start(2)
		c.quorumIs("3+2")
		if c.awaitAgreement().Topic("t") == nil {
			c.t.Error("the topic is lost")
		}
	})
}

func TestListedVotersChangeOnlyAfterTheUpgrade(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		c.wantCode(c.removeVoter(c.members[1], 3), errcode.UnsupportedVersion)
		_, err := c.members[1].Do(c.t.Context(), &kmsg.UpdateFeaturesRequest{
			FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: metadata.QuorumFeature, MaxVersionLevel: 1}},
		})
		noError(c.t, err)
		noError(c.t, c.removeVoter(c.members[1], 3))
		c.kill(3)
		c.start(3)
		c.add(4, "controller.quorum.bootstrap.servers=n3:9093", "controller.quorum.auto.join.enable=true")
		c.start(4)
		c.quorumIs("124+3")
	})
}

func TestBrokersAndControllersApart(t *testing.T) {
	inCluster(t, func(c *cluster) {
		for id := range int32(3) {
			c.add(id+1, threeVoters, "process.roles=controller", fmt.Sprintf("listeners=CONTROLLER://n%d:9093", id+1))
			c.add(id+4, threeVoters, "process.roles=broker")
		}
		c.start(1, 2, 3, 4, 5, 6)
		c.quorumIs("123+4+5+6")
		c.create(c.members[4], "t", 3, 3)
		c.kill(c.controller().id)
		c.create(c.members[5], "u", 3, 3)
		<-time.After(10 * time.Second)
		if image := c.awaitAgreement(); len(image.Brokers()) != 3 || len(image.Topic("t").Partitions[0].ISR) != 3 {
			c.t.Fatalf("after the loss of a controller:\n%s", dump(image))
		}
		c.kill(6)
		c.within(500*time.Millisecond, "the broker is fenced", func() bool { return !hasDuties(c.members[4].Image(), 6) })
	})
}

func TestWholeClusterMovesToNewAddresses(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		c.create(c.members[1], "t", 1, 3)
		c.kill(1, 2, 3)
		for _, m := range c.members {
			m.address, m.settings = strings.Replace(m.address, "9093", "7000", 1), []string{strings.ReplaceAll(threeVoters, "9093", "7000")}
		}
		c.start(1, 2, 3)
		c.add(4, "controller.quorum.bootstrap.servers=n2:7000")
		c.start(4)
		if c.awaitAgreement().Topic("t") == nil {
			c.t.Error("the topic is lost")
		}
	})
}

func TestHandOver(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		leaving := c.controller()
		c.create(leaving, "t", 6, 3)
		began := time.Now()
		noError(c.t, leaving.ControlledShutdown(c.t.Context()))
		for _, m := range c.running() {
			if hasDuties(m.Image(), leaving.id) || leaving.status().Leader == leaving.disk.id {
				c.t.Fatalf("node %d sees\n%s", m.id, dump(m.Image()))
			}
		}
		c.kill(leaving.id)
		c.kill(c.controller().id)
		c.wantCode(c.running()[0].ControlledShutdown(c.t.Context()), errcode.NotController)
		if took := time.Since(began); took > 200*time.Millisecond {
			c.t.Errorf("handing over with a quorum and without took %v", took)
		}
	})
}

func TestDamageIsReportedThroughAnyNode(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		topic := c.create(c.members[1], "t", 1, 3)
		for _, m := range c.running() {
			c.within(2*time.Second, "the report is taken", func() bool { return m.ReportDamage(c.t.Context(), topic.ID, 0) == nil })
		}
		if p := c.awaitAgreement().Topic("t").Partitions[0]; p.Leader != 3 || len(p.ISR) != 1 {
			c.t.Errorf("the last replica should stay: %s", dumpPartition(p))
		}
	})
}

func TestDamagedReplicasAreNotAllDroppedInFavourOfOneThatHasJustDied(t *testing.T) {
	inClusterOfThree(t, func(c *cluster) {
		topic := c.create(c.members[1], "t", 1, 3)
		silent := c.running(c.controller().id)[0]
		c.isolate(silent.id)
		damaged := c.running(silent.id)
		for _, m := range damaged {
			c.within(10*time.Second, "the report is taken", func() bool { return m.ReportDamage(c.t.Context(), topic.ID, 0) == nil })
		}
		if p := damaged[1].Image().Topic("t").Partitions[0]; p.Leader != damaged[1].id {
			c.t.Errorf("the second damaged replica should stay: %s", dumpPartition(p))
		}
	})
}

func TestCutOffBrokerLosesItsSessionBeforeItIsFenced(t *testing.T) {
	for id := int32(1); id <= 3; id++ {
		inClusterOfThree(t, func(c *cluster) {
			c.awaitAgreement()
			cutOff, other := c.members[id], c.running(id)[0]
			c.within(time.Second, "the broker has a session", cutOff.HasSession)
			c.isolate(id)
			c.within(10*time.Second, "the session ends", func() bool { return !cutOff.HasSession() })
			if other.Image().Broker(id).Fenced {
				t.Errorf("broker %d was fenced while it counted on its session", id)
			}
			c.within(10*time.Second, "the others have their sessions", other.HasSession)
		})
	}
}
