package clientcmd

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/registrytest"
	"github.com/minnow/minnow/internal/registry/service"
)

const (
	orderV1 = `{"type":"record","name":"Order","fields":[{"name":"name","type":"string"}]}`
	orderV2 = `{"type":"record","name":"Order","fields":[{"name":"name","type":"string"},{"name":"total","type":"long","default":0}]}`
	// orderV3 cannot read what the others wrote.
	orderV3    = `{"type":"record","name":"Order","fields":[{"name":"name","type":"string"},{"name":"city","type":"string"}]}`
	moneyProto = `syntax = "proto3"; package shop; message Money { int32 cents = 1; }`
	billProto  = `syntax = "proto3"; package shop; import "shop/money.proto"; message Note { string text = 1; } message Bill { Money total = 1; }`
)

// files writes pairs of a name and a content, and returns their directory with a slash at its end.
func (s shell) files(pairs ...string) string {
	directory := s.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(directory, pairs[i])
		must(s.T, os.MkdirAll(filepath.Dir(path), 0o700))
		must(s.T, os.WriteFile(path, []byte(pairs[i+1]), 0o600))
	}
	return directory + "/"
}

func (s shell) register(subject, avro string) {
	s.with(avro).ok("schema register " + subject + " - --type avro")
}

// otherRegistry returns the URL of an empty registry, with the login that it needs.
func otherRegistry(t *testing.T) string {
	handler := registry.Handler{Backend: registrytest.NewBackend(), Limits: registry.LimitsFor(0)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "ann:secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//ann:secret@", 1)
}

func TestSchemasAreRegisteredCheckedComparedAndDeleted(t *testing.T) {
	s := startCluster(t, 1, "minnow.topics=orders:1")
	in := s.files("1.avsc", "\ufeff"+orderV1+"\r\n", "2.AVSC", orderV2, "3.avsc", orderV3, "bad.avsc", `{"type":"nothing"}`, "avro.json", orderV1, "x.txt", orderV1)
	s.prints("schema list --json", "[]\n")
	s.prints("schema register orders-value "+in+"1.avsc", "Registered version 1 of orders-value, with id 1.\n")
	s.prints("schema register orders-value "+in+"1.avsc --json", `{"subject":"orders-value","version":1,"id":1,"created":false}`+"\n")
	s.expect(cli.ExitUsage, "schema register a "+in+"bad.avsc", "Invalid schema")
	s.expect(cli.ExitUsage, "schema register a "+in+"avro.json", "pass --type avro")
	s.expect(cli.ExitUsage, "schema register a "+in+"x.txt", "pass --type")
	s.expect(cli.ExitNotFound, "schema diff orders-value", "no version before 1")

	s.ok("schema check orders-value "+in+"2.AVSC", "is compatible")
	s.ok("schema check odrers-value "+in+"2.AVSC", "has no versions")
	s.expect(cli.ExitFailure, "schema check orders-value "+in+"3.avsc", "city", "not compatible")
	s.expect(cli.ExitFailure, "schema register orders-value "+in+"3.avsc", "city", "BACKWARD")
	s.ok("schema register orders-value " + in + "2.AVSC")
	s.prints("schema list --json", `[{"name":"orders-value","version":2,"id":2,"type":"AVRO","topics":["orders"]}]`+"\n")
	s.ok("schema show orders-value", "Version 2 Versions 1,2 Id 2", "Compatibility BACKWARD Topics orders", `"name": "total"`)
	s.prints("schema show --id 1 --raw", orderV1+"\n")
	s.prints("schema show --raw --id "+decode[admin.SubjectDetail](s, "schema show orders-value").GUID, orderV2+"\n")
	s.expect(cli.ExitNotFound, "schema show --id 9", "no schema has the id 9")
	s.expect(cli.ExitNotFound, "schema show nothing", `subject "nothing" does not exist`)

	s.ok("schema diff orders-value", "--- orders-value version 1 +++ orders-value version 2", `+ "name": "total",`)
	s.ok("schema diff orders-value latest 1", `- "name": "total",`)
	s.ok("schema diff orders-value 1 "+in+"1.avsc", "There is no difference")
	s.ok("schema diff orders-value "+in+"3.avsc", `- "name": "total",`, `+ "name": "city",`)

	s.prints("schema compatibility orders-value --set none", "NONE\n")
	s.prints("schema compatibility orders-value --json", `{"subject":"orders-value","compatibility":"NONE"}`+"\n")
	s.prints("schema compatibility", "BACKWARD\n")
	s.expect(cli.ExitUsage, "schema compatibility --set sideways", "FULL_TRANSITIVE")

	s.expect(cli.ExitUsage, "schema delete orders-value", `subject "orders-value" with 2 versions: pass --yes`)
	s.agreeingAfter(func() { s.register("orders-value", orderV3) }).expect(cli.ExitFailure, "schema delete orders-value", "have changed")
	s.prints("schema delete orders-value --version latest -y --json", `{"subject":"orders-value","versions":[3],"permanent":false}`+"\n")
	s.ok("schema show --id 3")
	s.ok("schema delete orders-value --permanent -y", "with 3 versions")
	s.expect(cli.ExitNotFound, "schema show --id 3")
	s.expect(cli.ExitNotFound, "schema delete orders-value -y")
	s.ok("schema delete orders-value --if-exists", "Nothing to delete")
}

func TestOnlyATerminalOrAFlagDecodesRecords(t *testing.T) {
	s := startCluster(t, 3, "minnow.topics=orders:1")
	s.register("orders-value", orderV2)
	s.register("orders-key", `"string"`)
	s.with(`alice:{"name":"\u202e\u001b[2J","total":4711}`).ok("produce orders -K : --encode --encode-key")
	s.with(`{"value":{"name":"bob"}}`).ok("produce orders --json --encode --schema-header")
	s.with("\x00\x00\x00\x00\x63?").ok("produce orders --whole")

	const raw = "\x00\x00\x00\x00\x01\x0e\u202e\x1b[2J\xce\x49\n\x06bob\x00\n\x00\x00\x00\x00\x63?\n"
	s.prints("consume orders", raw)
	s.prints("consume orders --search 4711", "")
	if printed := s.ok("consume orders --json"); strings.Contains(printed, "Decoded") {
		t.Errorf("a script got %s", printed)
	}
	for _, address := range s.cluster.Addrs() {
		s.prints("consume orders --decode --search bob -b "+address, `{"name":"bob","total":0}`+"\n")
	}
	s.ok("consume orders --decode --json --search 4711", `"keyDecoded":{"text":"\"alice\"","schemaId":2,`, `"subject":"orders-value","version":1}`)
	s.typing("").prints("consume orders -K =", `"alice"={"name":"\u202e\u001B[2J","total":4711}`+"\n"+`={"name":"bob","total":0}`+"\n"+`=\x00\x00\x00\x00c?`+"\n")
	s.typing("").ok("consume orders --long", `Z {"name":"bob"`, "The value at 0:2 is printed as bytes: the schema registry has no schema with the id 99.")
	s.typing("").ok("consume orders --decode=false", `\x06bob\x00`)
	s.ok("consume orders --follow --limit 1 --decode --search 4711", `"total":4711`)

	// The output with --decode --json is still a byte-exact copy.
	s.with(s.ok("consume orders --decode --json")).ok("produce copy --create --json")
	s.prints("consume copy", raw)
}

func TestALineThatDoesNotFitItsSchemaIsNamed(t *testing.T) {
	s := startCluster(t, 1, "minnow.topics=orders:1")
	s.expect(cli.ExitNotFound, "produce new --create --encode", `subject "new-value" does not exist`)
	s.expect(cli.ExitNotFound, "topic describe new")
	s.register("orders-value", orderV1)
	s.register("orders-value", orderV2)
	const lines = `{"name":"a"}` + "\n\n" + `{"name":"b","total":"many"}`
	s.expect(cli.ExitFailure, "produce orders --encode "+s.file(lines), "line 3: its value does not fit version 2", "total", "(0 records written)")
	s.with(lines).expect(cli.ExitFailure, "produce orders --encode", "line 3", "(1 record written)")
	s.with(`{"name":"b","total":1}`).expect(cli.ExitFailure, "produce orders --schema-version 1", "version 1", "total")
	s.with("a,b").expect(cli.ExitFailure, "produce orders --encode", "line 1", "not JSON")
	s.expect(cli.ExitUsage, "produce orders --encode-key", "no keys")
	s.expect(cli.ExitUsage, "produce orders --message M", "only a Protobuf schema")
}

func TestALineThatSchemaValidationWouldRefuseIsNamedWithTheReason(t *testing.T) {
	s := startCluster(t, 1, "minnow.users=admin:a-secret\nalice:b-secret", "super.users=User:admin",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	alice := s
	alice.environment = append([]string{"MINNOW_CLIENT_USER=alice:b-secret"}, s.environment...)
	s.environment = append(s.environment, "MINNOW_CLIENT_USER=admin:a-secret")
	s.ok("topic create orders --config minnow.schema.payload.validation=true")
	s.register("orders-value", orderV1)
	s.register("other-value", orderV1)
	line := func(value string) string { return `{"value":"` + value + `"}` + "\n" }
	good, truncated, unknown := line(`\u0000\u0000\u0000\u0000\u0001\u0002a`), line(`\u0000\u0000\u0000\u0000\u0001\u0008a`), line(`\u0000\u0000\u0000\u0000\u0009a`)
	s.expect(cli.ExitFailure, "produce orders --json "+s.file(good+good+line("plain")), "line 3", "its value names no schema", "(0 records written)")
	s.with(good+truncated).expect(cli.ExitFailure, "produce orders --json", "line 2", "does not match the schema 1", "(1 record written)")

	// To alice, the schema seems to be only in another subject. So the broker must decide.
	s.ok("acl create --principal alice --operation write --operation describe_configs --topic orders")
	s.ok("acl create --principal alice --operation read --subject other-value")
	alice.with(good).ok("produce orders --json")
	alice.with(unknown).expect(cli.ExitFailure, "produce orders --json", "the broker refused this record or another of its batch")
}

func TestALocalSchemaFileDecodesRecordsWithAndWithoutAnID(t *testing.T) {
	s := startCluster(t, 1, "minnow.topics=bills:1,orders:1")
	in := s.files("shop/money.proto", moneyProto, "shop/bill.proto", billProto, "order.avsc", orderV2)
	s.ok("schema register money " + in + "shop/money.proto")
	s.ok("schema register bills-value " + in + "shop/bill.proto --reference shop/money.proto=money")
	s.ok("schema diff bills-value "+in+"shop/bill.proto", "There is no difference")
	s.with(`{"total":{"cents":5}}`).ok("produce bills --message Bill")
	s.prints("consume bills", "\x00\x00\x00\x00\x02\x02\x02\x0a\x02\x08\x05\n")
	s.ok("consume bills --decode --json", `"message":"shop.Bill"`)
	s.with("\x0a\x02\x08\x07").ok("produce bills --whole")
	s.prints("consume bills --message Bill --schema-file "+in+"shop/bill.proto", `{"total":{"cents":5}}`+"\n"+`{"total":{"cents":7}}`+"\n")
	s.expect(cli.ExitUsage, "consume bills --message Nothing --schema-file "+in+"shop/bill.proto", "shop.Note, shop.Bill")

	s.with("\x00\x80\x80\x80\x80\x02").ok("produce orders --whole") // This has no id, but looks as if it had.
	s.prints("consume orders --schema-file "+in+"order.avsc", `{"name":"","total":268435456}`+"\n")
}

func TestSchemasAreCopiedWithTheirIDs(t *testing.T) {
	s, other := startCluster(t, 1, "minnow.topics=bills:1,orders:1"), otherRegistry(t)
	in := s.files("money.proto", moneyProto, "bill.proto", billProto, "client.properties", "basic.auth.user.info=ann:secret\nssl.unknown=1\nschema.registry.url="+strings.Replace(other, "ann:secret@", "", 1))
	s.ok("schema register money " + in + "money.proto")
	s.ok("schema register bills-value " + in + "bill.proto --reference shop/money.proto=money:1")
	s.register("orders-value", orderV1)
	s.with(`{"name":"old"}`).ok("produce orders --encode")
	s.register("orders-value", orderV2)
	s.ok("schema delete orders-value --version 1 -y")

	s.ok("consume orders --registry "+other, "no schema with the id 3")
	s.expect(cli.ExitDenied, "schema list --registry "+strings.Replace(other, "secret", "wrong", 1), "needs a login")
	s.ok("schema copy bills-value --to "+other, "Copied 2 versions.")
	s.ok("schema copy --to-config "+in+"client.properties", "Copied 2 versions. The target had 2 already.")
	s.ok("schema copy --to "+other, "Copied 0 versions. The target had 4 already.")
	s.prints("consume orders --registry-config "+in+"client.properties", `{"name":"old"}`+"\n")

	withoutBroker := s
	withoutBroker.environment = []string{"MINNOW_BOOTSTRAP=" + strings.TrimPrefix(otherRegistry(t), "http://ann:secret@")}
	withoutBroker.ok("schema show orders-value --registry "+other, "Versions 2 Id 4")
	withoutBroker.with(`"int"`).ok("schema register money2 - --type avro --registry "+other, "with id 5")
	s.with(`"long"`).ok("schema register mine - --type avro", "with id 5")
	s.expect(cli.ExitFailure, "schema copy mine --to "+other, "the id 5 belongs to another schema")
	s.with(`"int"`).ok("schema register mine - --type avro --registry " + other) // The subject has left IMPORT mode.
	s.ok("schema copy --to "+other+"/contexts/.site1", "Copied 5 versions.")
	s.prints("consume orders --registry "+other+"/contexts/.site1", `{"name":"old"}`+"\n")
}

func TestTheCommandsFollowTheACLsOnSubjects(t *testing.T) {
	s := startCluster(t, 1, "minnow.topics=orders:1", "minnow.users=admin:a-secret\nalice:b-secret", "super.users=User:admin",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	alice := s
	alice.environment = append([]string{"MINNOW_CLIENT_USER=alice:b-secret"}, s.environment...)
	s.environment = append(s.environment, "MINNOW_CLIENT_USER=admin:a-secret")
	s.register("orders-value", orderV1)
	s.with(`{"name":"a"}`).ok("produce orders --encode")
	s.ok("acl create --principal alice --consumer --topic orders")
	alice.ok("consume orders --decode", "User:alice needs READ")
	alice.prints("schema list --json", "[]\n")
	alice.expect(cli.ExitDenied, "schema show orders-value")

	s.ok("acl create --principal alice --consumer --subject orders-value", "allow read topic /subjects/orders-value literal")
	alice.prints("consume orders --decode", `{"name":"a"}`+"\n")
	alice.with(orderV2).expect(cli.ExitDenied, "schema register orders-value - --type avro")
	s.ok("acl create --principal alice --operation write --subject *", "allow write topic /subjects/ prefixed")
	alice.register("new", orderV2)
	alice.ok("schema list", "new - - - - orders-value AVRO 1 1 orders")
	s.ok("acl list --subject new", "/subjects/ prefixed")
	s.ok("acl delete --subject * -y", "Deleted 1 ACL.")
}

func TestRecordsThatTheUplinkForwardsCanBeDecodedUpstream(t *testing.T) {
	hub := startCluster(t, 1)
	server := httptest.NewServer(registry.Handler{Backend: service.Of(hub.cluster.Nodes()[0]), Limits: registry.LimitsFor(0)})
	defer server.Close()
	hub.register("other-value", `"string"`) // The id 1 means something else here.
	site := startCluster(t, 1, "minnow.topics=orders:1,returns:1", "minnow.uplink.topic.prefix=site1.", "minnow.uplink.bootstrap.servers="+hub.cluster.Addrs()[0])

	site.register("orders-value", orderV1)
	site.with(`{"name":"by id"}`).ok("produce orders --encode")
	site.ok("schema copy --to " + server.URL + "/contexts/.site1")
	hub.eventually("consume site1.orders --registry "+server.URL+"/contexts/.site1", `{"name":"by id"}`)
	hub.ok("topic alter site1.orders --config confluent.schema.validation.context.name=site1")
	hub.prints("consume site1.orders --decode", `{"name":"by id"}`+"\n")

	site.register("returns-value", orderV2)
	site.with(`{"name":"by GUID"}`).ok("produce returns --encode --schema-header")
	hub.register("returns-value", orderV2)
	hub.eventually("consume site1.returns --decode", `{"name":"by GUID","total":0}`)
}
