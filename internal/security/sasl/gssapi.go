package sasl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana"
	"github.com/jcmturner/gokrb5/v8/iana/asnAppTag"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/minnow/minnow/internal/security/principal"
)

const (
	// maxClockSkew is the usual limit in Kerberos.
	maxClockSkew = 5 * time.Minute
	// noSecurityLayer is the only layer on offer: encryption is left to TLS.
	noSecurityLayer = 1
)

// Kerberos describes the service to which clients log in.
type Kerberos struct {
	KeytabPath string
	// Principal is the one that tickets must be for, or "*" for any in the keytab.
	Principal string
	// Service, unless empty, must be that principal's first component.
	Service string
	// Rules are those of sasl.kerberos.principal.to.local.rules.
	Rules []string
}

type kerberosService struct {
	Kerberos
	keytab *keytab.Keytab
	rules  principal.KerberosRules

	mu sync.Mutex
	// seen has the authenticators that are recent enough to be replayed.
	seen      map[string]time.Time
	lastSweep time.Time
}

// NewGSSAPI returns GSSAPI with Kerberos (RFC 4752). It never talks to a KDC.
func NewGSSAPI(k Kerberos) (Mechanism, error) {
	service := &kerberosService{Kerberos: k, seen: make(map[string]time.Time)}
	var err error
	if service.keytab, err = keytab.Load(k.KeytabPath); err != nil {
		// The library's error may quote the keys.
		return nil, fmt.Errorf("the keytab %q is missing, unreadable or not a keytab", k.KeytabPath)
	}
	hasKey := false
	for _, entry := range service.keytab.Entries {
		hasKey = hasKey || service.serves(entry.Principal.Components, entry.Principal.Realm)
	}
	if !hasKey {
		return nil, fmt.Errorf("the keytab %q has no key for the principal %q of the service %q", k.KeytabPath, k.Principal, k.Service)
	}
	if service.rules, err = principal.ParseKerberosRules(k.Rules); err != nil {
		return nil, err
	}
	return func(clientHost string) Conversation {
		return (&kerberosLogin{service: service, clientHost: clientHost}).step
	}, nil
}

func (s *kerberosService) serves(components []string, realm string) bool {
	name := strings.Join(components, "/")
	return len(components) > 0 && (s.Service == "" || s.Service == components[0]) &&
		(s.Principal == "*" || s.Principal == name || s.Principal == name+"@"+realm)
}

// isReplay reports whether an authenticator has been used before.
func (s *kerberosService) isReplay(cipher []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.lastSweep) > maxClockSkew {
		s.lastSweep = now
		maps.DeleteFunc(s.seen, func(_ string, shown time.Time) bool { return now.Sub(shown) > 2*maxClockSkew })
	}
	// An authenticator ends in its checksum.
	checksum := string(cipher[max(0, len(cipher)-32):])
	_, isSeen := s.seen[checksum]
	s.seen[checksum] = now
	return isSeen
}

type kerberosLogin struct {
	service    *kerberosService
	clientHost string

	principal, user string
	key             types.EncryptionKey
	sequence        int64
	hasOffered      bool
}

func (l *kerberosLogin) step(_ context.Context, token []byte) (step Step, err error) {
	defer func() {
		// The library slices ciphertexts and tokens without checking their lengths.
		if recover() != nil {
			step, err = Step{}, errSyntax
		}
	}()
	switch {
	case l.user == "":
		return l.acceptTicket(token)
	case !l.hasOffered:
		return l.offerLayers()
	default:
		return l.acceptLayer(token)
	}
}

func (l *kerberosLogin) acceptTicket(token []byte) (Step, error) {
	var wrapped spnego.KRB5Token
	if wrapped.Unmarshal(token) != nil || !wrapped.IsAPReq() {
		return Step{}, errSyntax
	}
	request, ticket := &wrapped.APReq, &wrapped.APReq.Ticket
	if !l.service.serves(ticket.SName.NameString, ticket.Realm) {
		return Step{}, fmt.Errorf("the ticket is for %.100q, which is not this broker", ticket.SName.PrincipalNameString())
	}
	if ok, err := request.Verify(l.service.keytab, maxClockSkew, types.HostAddressFromNetIP(net.ParseIP(l.clientHost)), nil); !ok {
		return Step{}, errors.Join(errors.New("the ticket is not valid"), err)
	}
	if l.service.isReplay(request.EncryptedAuthenticator.Cipher) {
		return Step{}, errors.New("the authenticator has been used before")
	}
	// Take the name from the ticket, which the KDC issued. The client wrote the authenticator.
	client := &ticket.DecryptedEncPart
	l.principal = client.CName.PrincipalNameString() + "@" + client.CRealm
	l.user = l.service.rules.User(client.CName.NameString, client.CRealm, ticket.Realm)
	if l.user == "" {
		return Step{}, fmt.Errorf("none of sasl.kerberos.principal.to.local.rules is for %q", l.principal)
	}
	l.key, l.sequence = client.Key, request.Authenticator.SeqNumber
	if len(request.Authenticator.SubKey.KeyValue) > 0 {
		l.key = request.Authenticator.SubKey
	}
	if !slices.Contains([]int32{
		etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA256_128, etypeID.AES256_CTS_HMAC_SHA384_192,
	}, l.key.KeyType) {
		return Step{}, fmt.Errorf("the session key of %q is not an AES key", l.principal)
	}
	if !types.IsFlagSet(&request.APOptions, flags.APOptionMutualRequired) {
		return l.offerLayers()
	}
	return l.proveIdentity(request)
}

// proveIdentity sends the AP-REP message of mutual authentication.
func (l *kerberosLogin) proveIdentity(request *messages.APReq) (Step, error) {
	l.sequence = int64(request.Authenticator.Cusec) + 1 // Any positive 32-bit number will do.
	proof, err := asn1.Marshal(messages.EncAPRepPart{CTime: request.Authenticator.CTime, Cusec: request.Authenticator.Cusec, SequenceNumber: l.sequence})
	if err != nil {
		return Step{}, err
	}
	encrypted, err := crypto.GetEncryptedData(asn1tools.AddASNAppTag(proof, asnAppTag.EncAPRepPart), request.Ticket.DecryptedEncPart.Key, keyusage.AP_REP_ENCPART, 0)
	if err != nil {
		return Step{}, err
	}
	reply, replyErr := asn1.Marshal(messages.APRep{PVNO: iana.PVNO, MsgType: msgtype.KRB_AP_REP, EncPart: encrypted})
	mechanism, mechanismErr := asn1.Marshal(gssapi.OIDKRB5.OID())
	const replyTokenID = "\x02\x00"
	token := slices.Concat(mechanism, []byte(replyTokenID), asn1tools.AddASNAppTag(reply, asnAppTag.APREP))
	return Step{Challenge: asn1tools.AddASNAppTag(token, 0)}, errors.Join(replyErr, mechanismErr)
}

func (l *kerberosLogin) offerLayers() (Step, error) {
	l.hasOffered = true
	const sentByAcceptor = 1
	offer := gssapi.WrapToken{Flags: sentByAcceptor, SndSeqNum: uint64(uint32(l.sequence)), Payload: []byte{noSecurityLayer, 0, 0, 0}}
	if err := offer.SetCheckSum(l.key, keyusage.GSSAPI_ACCEPTOR_SEAL); err != nil {
		return Step{}, err
	}
	offer.EC = uint16(len(offer.CheckSum))
	token, err := offer.Marshal()
	return Step{Challenge: token}, err
}

func (l *kerberosLogin) acceptLayer(token []byte) (Step, error) {
	var choice gssapi.WrapToken
	if choice.Unmarshal(token, false) != nil {
		return Step{}, errSyntax
	}
	// Some clients rotate what follows the header, which the library does not undo.
	body := slices.Concat(choice.Payload, choice.CheckSum)
	rotation := int(choice.RRC) % len(body)
	body = slices.Concat(body[rotation:], body[:rotation])
	choice.Payload, choice.CheckSum = body[:len(choice.Payload)], body[len(choice.Payload):]
	if ok, _ := choice.Verify(l.key, keyusage.GSSAPI_INITIATOR_SEAL); !ok || len(choice.Payload) < 4 || choice.Payload[0] != noSecurityLayer {
		return Step{}, fmt.Errorf("the last token of %q is not signed with its session key, or asks for a security layer", l.principal)
	}
	// Like Kafka, ignore the authorization id that the client sent, and use the ticket's user.
	return Step{User: l.user}, nil
}
