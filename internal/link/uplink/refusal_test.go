//go:build synctests

package uplink

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/security/localca"
)

// spoiler makes a record that an upstream topic refuses while one of its configs is strict.
type spoiler struct {
	key, strict, lenient string
	spoil                func(*kgo.Record)
}

func spoilers() map[string]spoiler {
	return map[string]spoiler{
		"MESSAGE_TOO_LARGE": {"max.message.bytes", "5000", "100000", func(r *kgo.Record) { r.Value = numbered("", 0, 0, 1, 9000)[0].Value }},
		"INVALID_RECORD":    {"cleanup.policy", "compact", "delete", func(r *kgo.Record) { r.Key, r.Value = nil, r.Key }},
	}
}

func TestARefusedRecordStopsOnlyItsPartitionUntilTheUpstreamTakesIt(t *testing.T) {
	for code, c := range spoilers() {
		t.Run(code, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				w.hub.createTopic("site.t", 2, c.key, c.strict)
				site := w.startSite()
				site.createTopic("t", 2)
				records := append(numbered("t", 0, 0, 200, 100), numbered("t", 1, 0, 200, 100)...)
				c.spoil(records[77])
				site.produce(records...)

				stopped := site.awaitStop(code)
				if stopped.Partition != 0 || stopped.NextOffset != 77 || !strings.Contains(stopped.Error, "offset 77") || site.report().LastError.Cause != CauseStopped {
					w.Errorf("the partition is %+v", stopped)
				}
				w.hub.wantRecords("site.t", "0-76", "0-199")

				w.hub.alter("site.t", c.key, c.lenient)
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "0-199", "0-199")
				if r := site.report(); r.StoppedPartitions != 0 || r.Failures != 0 {
					w.Errorf("the report is %+v", r)
				}
			})
		})
	}
}

func TestRefusedRecordsGoToTheDeadLetterTopicOnceItIsSet(t *testing.T) {
	for code, c := range spoilers() {
		t.Run(code, func(t *testing.T) {
			simulate(t, nil, func(w *world) {
				w.hub.createTopic("site.t", 1, c.key, c.strict)
				site := w.startSite()
				site.createTopic("t", 1)
				records := numbered("t", 0, 0, 200, 100)
				for _, offset := range []int{0, 50, 51, 52, 199} {
					c.spoil(records[offset])
					records[offset].Headers = []kgo.RecordHeader{{Key: "own", Value: []byte("header")}}
				}
				site.produce(records...)
				site.awaitStop(code)

				site.alter("", "minnow.uplink.dead.letter.topic", "refused")
				site.awaitCaughtUp()
				w.hub.wantRecords("site.t", "1-49 53-198")
				w.hub.wantRecords("refused", "0 50-52 199")
				letter := w.hub.consume("refused")[1]
				want := fmt.Sprintf("[{own header} {minnow.uplink.cluster.id %s} {minnow.uplink.topic t} {minnow.uplink.partition 0} {minnow.uplink.offset 50} "+
					"{minnow.uplink.timestamp %d} {minnow.uplink.error %s: ", site.node.Image().ClusterID(), records[50].Timestamp.UnixMilli(), code)
				if got := fmt.Sprintf("%s", letter.Headers); !strings.HasPrefix(got, want) || string(letter.Value) != string(records[50].Value) {
					w.Errorf("the dead letter has the headers %s", got)
				}
				if r := site.report(); r.DeadLetterRecords != 5 || r.ForwardedRecords != 195 || r.Events[0].Kind != EventDeadLetter {
					w.Errorf("the report is %+v", r)
				}
			})
		})
	}
}

func TestARecordThatTheDeadLetterTopicRefusesTooStopsItsPartition(t *testing.T) {
	simulate(t, nil, func(w *world) {
		w.hub.createTopic("site.t", 1, "max.message.bytes", "5000")
		w.hub.createTopic("refused", 1, "max.message.bytes", "5000")
		site := w.startSite("minnow.uplink.dead.letter.topic", "refused")
		site.createTopic("t", 1)
		site.produce(append(numbered("t", 0, 0, 3, 100), numbered("t", 0, 3, 5, 9000)...)...)
		if stopped := site.awaitStop("so does the dead-letter topic"); stopped.NextOffset != 3 {
			w.Errorf("the partition is %+v", stopped)
		}
	})
}

func TestADeniedTopicStopsOrGoesToTheDeadLetterTopic(t *testing.T) {
	guarded := []string{
		"authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found", "true",
	}
	for name, denied := range map[string]kadm.ACLOperation{"writing": kadm.OpWrite, "everything": kadm.OpAll} {
		t.Run(name, func(t *testing.T) {
			simulate(t, guarded, func(w *world) {
				w.hub.createTopic("site.denied", 1)
				w.hub.administer(func(ctx context.Context, admin *kadm.Client) error {
					rule := func() *kadm.ACLBuilder {
						return kadm.NewACLs().Topics("site.denied").ResourcePatternType(kadm.ACLPatternLiteral)
					}
					if _, err := admin.CreateACLs(ctx, rule().Allow("User:*").Operations(kadm.OpAll)); err != nil {
						return err
					}
					_, err := admin.CreateACLs(ctx, rule().Deny("User:*").Operations(denied))
					return err
				})
				site := w.startSite()
				for _, topic := range []string{"denied", "allowed"} {
					site.createTopic(topic, 1)
					site.fill(topic, 1, 0, 100)
				}
				if stopped := site.awaitStop("TOPIC_AUTHORIZATION_FAILED"); stopped.Topic != "denied" || stopped.BacklogRecords != 100 {
					w.Errorf("the partition is %+v", stopped)
				}
				w.hub.wantRecords("site.allowed", "0-99")

				site.alter("", "minnow.uplink.dead.letter.topic", "refused")
				site.awaitCaughtUp()
				w.hub.wantRecords("refused", "0-99")
			})
		})
	}
}

func TestWrongCredentialsStopNothingLocalAndCanBeCorrectedWhileRunning(t *testing.T) {
	directory := t.TempDir()
	simulate(t, nil, func(w *world) {
		_, err := localca.Write(directory, localca.Request{Hosts: []string{"hub"}, Lifetime: 24 * time.Hour})
		w.must(err)
		w.hub.shutDown()
		w.hub.set("listeners", "PLAINTEXT://hub:9092,SASL_SSL://hub:9094", "sasl.enabled.mechanisms", "PLAIN",
			"ssl.keystore.type", "PEM", "ssl.keystore.location", filepath.Join(directory, "broker.pem"),
			"listener.name.sasl_ssl.plain.sasl.jaas.config", `org.apache.kafka.common.security.plain.PlainLoginModule required user_site="right";`)
		w.hub.start()
		file := filepath.Join(directory, "uplink.properties")
		logInWith := func(password string) {
			w.must(os.WriteFile(file, fmt.Appendf(nil, "security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\nsasl.mechanism=PLAIN\n"+
				"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=\"site\" password=%q;\n",
				filepath.ToSlash(filepath.Join(directory, localca.AuthorityFile)), password), 0o600))
		}
		logInWith("mistaken")
		site := w.startSite("minnow.uplink.bootstrap.servers", "hub:9094", "minnow.uplink.client.config", file)
		site.createTopic("t", 1)

		// With nothing to send, failing logins soon cost next to nothing.
		w.wait(time.Hour)
		if r := site.report(); r.LastError.Cause != "SASL_AUTHENTICATION_FAILED" || r.Failures > 16 || strings.Contains(r.LastError.Message, "mistaken") {
			w.Errorf("after %d failures the last is %+v", r.Failures, r.LastError)
		}
		site.fill("t", 1, 0, 10)
		site.wantRecords("t", "0-9")

		logInWith("right")
		if took := site.awaitCaughtUp(); took > 35*time.Second {
			w.Errorf("the new password took %s to be used", took)
		}
		w.hub.wantRecords("site.t", "0-9")
	})
}
