package security

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/integration/harness"
)

// Package clients runs the rest of franz-go's tests.
func TestFranzGoSuiteWithSASL(t *testing.T) {
	t.Parallel()
	properties := harness.SingleNode(t, harness.Properties{
		"sasl.enabled.mechanisms":                           "SCRAM-SHA-256,OAUTHBEARER",
		"listener.name.sasl.scram-sha-256.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
		"listener.name.sasl.oauthbearer.sasl.jaas.config":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";`,
	})
	secured := properties.AddListener(t, "SASL", "SASL_PLAINTEXT")
	broker := harness.StartNode(t, properties)
	user := kadm.UpsertSCRAM{User: "testuser", Password: "testpass", Mechanism: kadm.ScramSha256, Iterations: 4096}
	altered, err := broker.Admin(t).AlterUserSCRAMs(harness.Context(t), nil, []kadm.UpsertSCRAM{user})
	harness.Must(t, errors.Join(err, altered.Error()))

	harness.GoSuite{
		Package: "github.com/twmb/franz-go/pkg/kgo",
		Tests:   []string{"TestSCRAMAuth", "TestSCRAMAuthBadCredentials", "TestOAuthAuth"},
		Env: []string{
			"KGO_SEEDS=" + broker.Address,
			"KGO_TEST_RF=1",
			"KGO_TEST_SCRAM=testuser:testpass",
			"KGO_TEST_SCRAM_SEEDS=" + secured,
			"KGO_TEST_OAUTH_SEEDS=" + secured,
		},
	}.Run(t)
}
