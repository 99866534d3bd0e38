package jaas

import (
	"reflect"
	"strings"
	"testing"
)

const sample = "// users\r\nKafkaServer {\r\n" + `  org.apache.kafka.common.security.plain.PlainLoginModule required /* ours */
    username="admin" password='a"b;\\\'\t'
    user_bob=pw-1;
  com.sun.security.auth.module.Krb5LoginModule Optional useKeyTab=true keyTab="/etc/k.keytab";
};
sasl.KafkaServer { ScramLoginModule required; };`

func TestFileHasSectionsModulesAndOptions(t *testing.T) {
	want := map[string][]Module{
		"KafkaServer": {
			{"PlainLoginModule", map[string]string{"username": "admin", "password": "a\"b;\\'\t", "user_bob": "pw-1"}},
			{"Krb5LoginModule", map[string]string{"useKeyTab": "true", "keyTab": "/etc/k.keytab"}},
		},
		"sasl.KafkaServer": {{"ScramLoginModule", map[string]string{}}},
	}
	if got, err := ParseFile(sample); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestErrorGivesTheLineAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		`M required password="secret"`:    "line 1 lacks an option or ;",
		"M required\n password=\"secret;": "line 2 lacks a closing quote",
		`M password="secret";`:            "line 1 lacks required, requisite, sufficient or optional",
		`M required password secret;`:     "line 1 lacks =",
		`M required; }`:                   "line 1 lacks a login module",
	} {
		if _, err := ParseModules(text); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(`a.M required user_a="b" x=y;`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := ParseFile(text); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Fatal(err)
		}
		// Any text, once quoted, must come back as it was.
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
		if modules, err := ParseModules(`M required k="` + quoted + `";`); err != nil || modules[0].Options["k"] != text {
			t.Fatalf("got %v, %v", modules, err)
		}
	})
}
