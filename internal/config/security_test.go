package config

import (
	"strings"
	"testing"
)

func TestASecuritySettingThatNothingWouldReadIsRefused(t *testing.T) {
	const both = "listeners=SASL_SSL://:1 | listener.name.sasl_ssl."
	for settings, want := range map[string]string{
		both + "plain.ssl.client.auth=required":                         "cannot be set for one mechanism",
		both + "oauth.sasl.oauthbearer.jwks.endpoint.url=file:a":        `the mechanism "OAUTH"`,
		both + "minnow.users=a:b":                                       "cannot be set for one listener",
		both + "super.users=User:a":                                     "cannot be set for one listener",
		"listener.name.a.minnow.jaas.file=a":                            "does not exist",
		"listeners=SASL_SLL://:1 | ssl.keystore.location=a":             "SASL_SLL is not named after a protocol",
		"listeners=A://:1 | listener.name.a.ssl.client.auth=required":   "A is not named after a protocol",
		"listeners=A://:1 | minnow.users=a:b | ssl.keystore.location=a": "A is not named after a protocol",
	} {
		if _, err := Resolve(Layer{Values: pairs(settings)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", settings, err, want)
		}
	}
	if _, _, err := FromEnvironment([]string{"MINNOW_LISTENER_NAME_SASL_SSL_PLAIN_SASL_JAAS_CONFIG=a"}); err == nil {
		t.Error("a variable for a listener was ignored")
	}
}

func TestOnlySecuritySettingsWithoutEffectAreNoted(t *testing.T) {
	const both = "listeners=SASL_SSL://:1 | ssl.client.auth=required"
	for settings, want := range map[string]string{
		both: "set listener.name.sasl_ssl.ssl.client.auth",
		both + " | listener.name.sasl_ssl.ssl.client.auth=required | listener.name.sasl_ssl.plain.sasl.jaas.config=a": "",

		"minnow.jaas.file=a": "their protocol: minnow.jaas.file",
		"listeners=SSL://:1,PLAINTEXT://:2 | listener.name.plaintext.ssl.client.auth=required": "their protocol: listener.name.plaintext.ssl.client.auth",
	} {
		if got := strings.Join(resolve(t, settings).Notes(), "\n"); !strings.HasSuffix(got, want) || (want == "") != (got == "") {
			t.Errorf("%q: got %q; want %q", settings, got, want)
		}
	}
}
