package registry_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/registrytest"
	"github.com/minnow/minnow/internal/registry/schema"
)

// These tests cover what the recordings do not.

func TestAnIncompatibleSchemaIsToldTheFieldTheVersionAndTheLevel(t *testing.T) {
	r := start(t, registry.Options{})
	r.register("s", record("R", 1))
	changed := registry.Definition{Text: `{"type":"record","name":"R","fields":[{"name":"price","type":"int"}]}`}
	for _, words := range []string{"price", "default", "version 1", "BACKWARD"} {
		r.refuses("POST /subjects/s/versions", changed, registry.Incompatible, words)
	}
}

func TestSchemasThatShareAGUIDHaveTheirOwnIDs(t *testing.T) {
	r := start(t, registry.Options{})
	one, other := record("R", 1), record("R", 1)
	one.Metadata, other.Metadata = &registry.Metadata{Properties: registry.Properties{"a": "bc"}}, &registry.Metadata{Properties: registry.Properties{"ab": "c"}}
	if a, b := r.register("a", one), r.register("b", other); a.GUID != b.GUID || a.ID == b.ID {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestRuleSetsAreStoredInheritedAndPartOfTheIdentity(t *testing.T) {
	r := start(t, registry.Options{})
	plain := r.register("s", record("R", 1))
	const rule = `{"expr":"message.f0 == 1","kind":"CONDITION","mode":"WRITE","name":"check","type":"CEL"}`
	// A body without a schema changes the rules of the latest one.
	ruled := r.register("s", `{"ruleSet":{"migrationRules":null,"domainRules":[`+rule+`]}}`)
	if ruled.ID == plain.ID || ruled.GUID == plain.GUID || ruled.Text != plain.Text {
		t.Errorf("got %+v after %+v", ruled, plain)
	}
	r.ok("PUT /config/s", `{"overrideRuleSet":{"domainRules":[{"name":"audit"}]}}`)
	for range 2 {
		if got := r.ok("POST /subjects/s/versions", record("R", 2)); !strings.Contains(got, `"ruleSet":{"domainRules":[`+rule+`,{"name":"audit"}]}`) {
			t.Error("got", got)
		}
	}
	r.gives("GET /subjects/s/versions", "[1,2,3]")
}

func TestANumberedVersionIsFoundAndRepeatedWithoutItsNumber(t *testing.T) {
	r := start(t, registry.Options{})
	first := r.register("s", imported{Definition: record("R", 1), Version: registry.Latest})
	r.register("s", record("R", 2))
	if again, found := r.register("s", record("R", 1)), r.version("POST /subjects/s", record("R", 1)); again.ID != first.ID || found.ID != first.ID {
		t.Errorf("got %+v and %+v for %+v", again, found, first)
	}
	// Asking for the next version makes an old schema the latest.
	if got := r.register("s", imported{Definition: record("R", 1), Version: registry.Latest}); got.Version != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestAnImportKeepsTheGUIDAndOverwritesNothing(t *testing.T) {
	r := start(t, registry.Options{})
	original := r.register("original", record("R", 1))
	r.ok("PUT /config/:.copy:", `{"defaultMetadata":{"properties":{"tier":1}}}`)
	r.ok("PUT /mode/:.copy:", `{"mode":"IMPORT"}`)
	if copied := r.register(":.copy:s", imported{record("R", 1), math.MaxInt32, 4}); copied.GUID != original.GUID {
		t.Errorf("got %+v for %+v", copied, original)
	}
	r.refuses("POST /subjects/:.copy:s/versions", imported{record("R", 2), 9, 4}, registry.NotPermitted, "version 4")
	r.ok("PUT /mode/:.copy:", `{"mode":"READWRITE"}`)
	r.refuses("POST /subjects/:.copy:s/versions", record("R", 2), registry.NotPermitted, "highest id")
}

func TestADeletedContextDoesNotUseItsIDsAgain(t *testing.T) {
	r := start(t, registry.Options{})
	r.register(":.c:s", record("R", 1))
	for _, line := range []string{"DELETE /subjects/:.c:s", "DELETE /subjects/:.c:s?permanent=true", "DELETE /contexts/.c"} {
		r.ok(line, nil)
	}
	if got := r.register(":.c:s", record("R", 2)); got.ID != 2 {
		t.Errorf("got the id %d", got.ID)
	}
	r.gives("GET /contexts", `[".",".c"]`)
}

func TestABodyIsTakenAsEditorsSaveItButNeverChanged(t *testing.T) {
	handler := registry.Handler{Backend: registrytest.NewBackend(), Limits: registry.LimitsFor(0)}
	const body = "{\r\n\"schema\": \"\\\"int\\\"\"\r\n}\r\n"
	for sent, want := range map[string]string{
		"\uFEFF" + body: `"id":1`,
		"\xff\xfe" + strings.Join(strings.Split(body, ""), "\x00") + "\x00": `"id":1`,
		"{\"schema\":\"caf\xe9\"}": "not UTF-8",
	} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/subjects/s/versions", strings.NewReader(sent)))
		if !strings.Contains(reply.Body.String(), want) {
			t.Errorf("%q gives %s", sent, reply.Body)
		}
	}
}

func TestASettingThatWouldDoNothingIsRefused(t *testing.T) {
	r := start(t, registry.Options{})
	r.refuses("PUT /config", `{"validateFields":true}`, registry.NotPermitted, "validateFields")
	r.refuses("PUT /config", `{"compatibilityPolicy":"LOOSE"}`, registry.InvalidCompatibility, "LENIENT")
}

func TestEachLimitHasAClearRefusal(t *testing.T) {
	r := start(t, registry.Options{})
	r.refuses("POST /subjects/"+strings.Repeat("s", registry.MaxSubjectBytes+1)+"/versions", record("R", 1), registry.InvalidSubject, "at most 1024 bytes")
	r.refuses("POST /subjects/%FF/versions", record("R", 1), registry.InvalidSubject, "UTF-8")
	r.refuses("POST /subjects/s/versions", record("R", 30_000), registry.SchemaTooLarge, "the limit is 1048576")
	wordy := record("R", 1)
	wordy.Metadata = &registry.Metadata{Sensitive: []string{strings.Repeat("x", 200_000)}}
	r.refuses("POST /subjects/s/versions", wordy, registry.SchemaTooLarge, "metadata")

	// Each link of this chain references the one before, without using it.
	link := func(number int) registry.Definition {
		definition := record(fmt.Sprint("R", number), 1)
		definition.References = []registry.Reference{{Name: fmt.Sprint("R", number-1), Subject: fmt.Sprint("R", number-1), Version: 1}}
		return definition
	}
	r.register("R0", record("R0", 1))
	for number := 1; number <= registry.MaxReferenceDepth; number++ {
		r.register(fmt.Sprint("R", number), link(number))
	}
	r.refuses("POST /subjects/s/versions", link(registry.MaxReferenceDepth+1), registry.InvalidSchema, "more than 100 deep")

	wide := record("Wide", 1)
	for number := range registry.MaxReferences + 1 {
		wide.References = append(wide.References, registry.Reference{Name: fmt.Sprint(number), Subject: "R0", Version: 1})
	}
	r.refuses("POST /subjects/s/versions", wide, registry.InvalidSchema, "more than 1000 other schemas")
	mixed := registry.Definition{Type: schema.JSON, Text: "{}", References: wide.References[:1]}
	r.refuses("POST /subjects/s/versions", mixed, registry.InvalidSchema, "type AVRO")
}

func TestAFullRegistryStillAnswersAndDeletes(t *testing.T) {
	limits := registry.LimitsFor(0)
	limits.StoredBytes, limits.ListingBytes = 20_000, 1000
	r := start(t, registry.Options{Limits: limits})
	count := 0
	for count < 100 && r.send(fmt.Sprintf("POST /subjects/s%d/versions", count), record(fmt.Sprint("R", count), 1)).Err() == nil {
		count++
	}
	last := fmt.Sprint("s", count)
	r.refuses("POST /subjects/"+last+"/versions", record(fmt.Sprint("R", count), 1), registry.NotPermitted, "is full")
	r.refuses("GET /schemas", nil, registry.Unprocessable, "offset and limit")
	r.ok("GET /schemas?limit=2", nil)
	r.register("s0", record("R0", 1))
	for _, line := range []string{"DELETE /subjects/s0", "DELETE /subjects/s0?permanent=true", "DELETE /subjects/s1", "DELETE /subjects/s1?permanent=true"} {
		r.ok(line, nil)
	}
	r.register(last, record("Last", 1))
}

func TestRulesCountForTheMemoryThatTheyTakeOnceDecoded(t *testing.T) {
	limits := registry.LimitsFor(0)
	limits.StoredBytes = 100_000
	r := start(t, registry.Options{Limits: limits})
	rules := `{"domainRules":[` + strings.Repeat(`{"a":1},`, 1000) + "{}]}"
	r.refuses("POST /subjects/s/versions", `{"schema":"\"int\"","ruleSet":`+rules+"}", registry.NotPermitted, "is full")
	r.refuses("PUT /config", `{"defaultRuleSet":`+rules+"}", registry.NotPermitted, "is full")
	r.register("s", record("R", 1000))
}

func TestACallerReachesOnlyTheSubjectsThatItMay(t *testing.T) {
	r := start(t, registry.Options{Authorize: func(_ registry.Sender, _ registry.Permission, subject string) bool {
		return strings.HasPrefix(subject, "own")
	}})
	r.sender.IsBroker = true
	secret := r.register("Secret", record("Secret", 1))
	r.register(":.hidden:own", record("Hidden", 1))
	r.ok("PUT /config/own-alias", `{"alias":"Secret"}`)

	r.sender = registry.Sender{Principal: "User:bob"}
	own := r.register("own", record("Own", 1))
	r.ok(fmt.Sprint("GET /schemas/ids/", own.ID), nil)
	for _, line := range []string{
		"GET /subjects/Secret/versions", "GET /subjects/Secret/versions/1", "GET /subjects/Secret/versions/1/schema", "GET /subjects/Secret/metadata",
		"GET /subjects/Secret/versions/1/referencedby", "POST /subjects/Secret", "POST /subjects/Secret/versions", "DELETE /subjects/Secret",
		"DELETE /subjects/Secret/versions/1", "POST /compatibility/subjects/Secret/versions", "GET /subjects/Missing/versions",
		"GET /schemas/ids/1", "GET /schemas/ids/1/schema?subject=own", "GET /schemas/guids/" + secret.GUID, "GET /subjects/own-alias/versions/1",
		"GET /config/Secret", "PUT /config/Secret", "DELETE /config/Secret", "GET /mode/Secret", "PUT /mode/Secret", "DELETE /mode/Secret",
		"GET /config", "PUT /config", "PUT /mode", "PUT /mode/:.hidden:", "DELETE /contexts/.hidden",
	} {
		r.refuses(line, record("Secret", 1), registry.Denied, "User:bob needs")
	}
	r.refuses("POST /subjects/own2/versions", wrapper("W", "Secret"), registry.Denied, `"/subjects/Secret"`)
	r.refuses("POST /subjects/own", record("Hidden", 1), registry.SchemaNotFound, "")
	r.gives("GET /subjects", `["own"]`)
	r.gives("GET /contexts", `["."]`)
	for _, line := range []string{"GET /schemas?subjectPrefix=S", "GET /schemas/ids/1/subjects", "GET /schemas/ids/1/versions", "GET /schemas/guids/" + secret.GUID + "/ids"} {
		r.gives(line, "[]")
	}
}

func TestTheClientFindsAndParsesASchemaByIDGUIDOrSubject(t *testing.T) {
	r := start(t, registry.Options{})
	client := registry.NewClient(r.backend, registry.LimitsFor(0))
	r.register(":.c:Inner", record("Inner", 1))
	registered, err := client.Register(t.Context(), ":.c:a/b", wrapper("Outer", "Inner"))
	if err != nil {
		t.Fatal(err)
	}
	guid, _ := schema.ParseGUID(registered.GUID)
	for name, find := range map[string]func() (*registry.Version, error){
		"id":      func() (*registry.Version, error) { return client.Schema(t.Context(), schema.ID{Number: 2}, "a/b") },
		"GUID":    func() (*registry.Version, error) { return client.Schema(t.Context(), schema.ID{GUID: guid}, "") },
		"subject": func() (*registry.Version, error) { return client.Version(t.Context(), ":.c:a/b", registry.Latest) },
	} {
		found, err := find()
		if err != nil || found.ID != 2 || found.Subject != ":.c:a/b" {
			t.Fatalf("by %s: %+v, %v", name, found, err)
		}
		parsed, err := client.Parse(t.Context(), found)
		if err != nil {
			t.Fatal(err)
		}
		if decoded, err := parsed.Decode([]byte{6}); string(decoded) != `{"inner":{"f0":3}}` {
			t.Errorf("by %s: %s, %v", name, decoded, err)
		}
	}
}

func FuzzNoRequestPanics(f *testing.F) {
	for _, route := range registry.Routes() {
		f.Add(strings.ReplaceAll(route, "*", "1")+"?deleted=true&format=resolved", `{"schema":"\"int\"","mode":"IMPORT","references":[{"subject":"1","version":-1}]}`)
	}
	f.Fuzz(func(t *testing.T, line, body string) {
		r := start(t, registry.Options{})
		r.register("1", record("R", 1))
		if response := r.send(line, body); response.Status >= 500 {
			t.Errorf("got %s", response.Body)
		}
		load(t, r.journal, registry.Options{}).ok("GET /schemas?deleted=true", nil)
	})
}
