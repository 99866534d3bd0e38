package sasl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

const (
	realmName   = "EXAMPLE.COM"
	serviceName = "kafka/localhost"
)

// realm plays the KDC, with the service's own keys.
type realm struct {
	keys    *keytab.Keytab
	service Mechanism
}

func newRealm(t testing.TB) realm {
	t.Helper()
	r, path := realm{keys: keytab.New()}, filepath.Join(t.TempDir(), "keytab")
	if err := r.keys.AddEntry(serviceName, realmName, t.TempDir(), time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96); err != nil {
		t.Fatal(err)
	}
	encoded, err := r.keys.Marshal()
	if err != nil || os.WriteFile(path, encoded, 0o600) != nil {
		t.Fatal("cannot write the keytab:", err)
	}
	if r.service, err = NewGSSAPI(Kerberos{KeytabPath: path, Principal: serviceName + "@" + realmName, Rules: []string{"DEFAULT"}}); err != nil {
		t.Fatal(err)
	}
	return r
}

// request returns a user's first token, and the session key.
func (r realm) request(t testing.TB, user string, mutual bool) ([]byte, types.EncryptionKey) {
	t.Helper()
	now := time.Now().UTC()
	ticket, key, err := messages.NewTicket(
		types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, user), realmName, types.NewPrincipalName(nametype.KRB_NT_SRV_INST, serviceName), realmName,
		types.NewKrbFlags(), r.keys, etypeID.AES256_CTS_HMAC_SHA1_96, 1, now, now, now.Add(time.Hour), now.Add(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	var options []int
	if mutual {
		options = []int{flags.APOptionMutualRequired}
	}
	request, err := spnego.NewKRB5TokenAPREQ(client.NewWithPassword(user, realmName, "", config.New()), ticket, key, nil, options)
	if err != nil {
		t.Fatal(err)
	}
	token, err := request.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return token, key
}

func TestKerberosTicketLogsInOnce(t *testing.T) {
	r := newRealm(t)
	for _, mutual := range []bool{false, true} {
		token, key := r.request(t, "alice/laptop", mutual)
		conversation := r.service("127.0.0.1")
		step, err := conversation(t.Context(), token)
		if mutual && err == nil {
			var proof spnego.KRB5Token
			if proof.Unmarshal(step.Challenge) != nil || !proof.IsAPRep() {
				t.Fatal("the service did not prove itself")
			}
			if _, err := crypto.DecryptEncPart(proof.APRep.EncPart, key, keyusage.AP_REP_ENCPART); err != nil {
				t.Fatal(err)
			}
			step, err = conversation(t.Context(), nil)
		}
		var offer gssapi.WrapToken
		if err != nil || offer.Unmarshal(step.Challenge, true) != nil {
			t.Fatal("no security layer was offered:", err)
		}
		if ok, err := offer.Verify(key, keyusage.GSSAPI_ACCEPTOR_SEAL); !ok {
			t.Fatal(err)
		}
		choice, _ := gssapi.NewInitiatorWrapToken(offer.Payload, key)
		last, _ := choice.Marshal()
		if step, err := conversation(t.Context(), last); err != nil || step.User != "alice" {
			t.Fatalf("got %+v, %v", step, err)
		}
		if _, err := r.service("127.0.0.1")(t.Context(), token); err == nil || !strings.Contains(err.Error(), "used before") {
			t.Fatal("a replay got", err)
		}
	}
	foreign, _ := newRealm(t).request(t, "alice", false)
	if _, err := r.service("127.0.0.1")(t.Context(), foreign); err == nil {
		t.Fatal("a ticket under another key was taken")
	}
}
