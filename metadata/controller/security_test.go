package controller

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

type (
	scramUpsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	scramDeletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

func (r *rig) alterScram(deletions []scramDeletion, upsertions ...scramUpsertion) (codes []int16) {
	response := r.ask(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
	for _, result := range response.(*kmsg.AlterUserSCRAMCredentialsResponse).Results {
		codes = append(codes, result.ErrorCode)
	}
	return codes
}

// restored returns the image as it comes back from a snapshot.
func (r *rig) restored() *metadata.Image {
	encoded, err := r.image().Encode()
	noError(r.t, err)
	image, err := metadata.DecodeImage(encoded)
	noError(r.t, err)
	return image
}

func TestAScramCredentialHasTheKeysOfRFC7677(t *testing.T) {
	salt, err := base64.StdEncoding.DecodeString("W22ZaJ0SNY7soEsUEjb6gQ==")
	noError(t, err)
	salted, err := pbkdf2.Key(sha256.New, "pencil", salt, 4096, sha256.Size)
	noError(t, err)
	r := newRig(t, 1)
	r.alterScram(nil, scramUpsertion{Name: "user", Mechanism: metadata.ScramSHA256, Iterations: 4096, Salt: salt, SaltedPassword: salted})

	credential, _ := r.restored().ScramCredential("user", metadata.ScramSHA256)
	stored, server := base64.StdEncoding.EncodeToString(credential.StoredKey), base64.StdEncoding.EncodeToString(credential.ServerKey)
	if stored != "WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=" || server != "wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=" ||
		!slices.Equal(credential.Salt, salt) || credential.Iterations != 4096 {
		t.Errorf("got %s and %s in %+v", stored, server, credential)
	}
	for _, mechanism := range []int8{0, metadata.ScramSHA512, 3} {
		if _, ok := r.image().ScramCredential("user", mechanism); ok {
			t.Errorf("there is a credential for mechanism %d", mechanism)
		}
	}
}

func TestEachScramUserIsAnsweredOnce(t *testing.T) {
	upsert := func(user string, mechanism int8, iterations int32) scramUpsertion {
		return scramUpsertion{Name: user, Mechanism: mechanism, Iterations: iterations, SaltedPassword: []byte("x")}
	}
	r := newRig(t, 1)
	got := r.alterScram([]scramDeletion{{Name: "absent", Mechanism: 1}},
		upsert("absent", 1, 4096), upsert("ann", 2, 16384), upsert("", 1, 4096), upsert("odd", 3, 4096),
		upsert("few", 1, 4095), upsert("many", 1, 16385), upsert("twice", 1, 4096), upsert("twice", 2, 4096))
	want := []int16{
		errcode.ResourceNotFound, errcode.None, errcode.UnacceptableCredential, errcode.UnsupportedSaslMechanism,
		errcode.UnacceptableCredential, errcode.UnacceptableCredential, errcode.DuplicateResource,
	}
	if users := slices.Collect(r.image().ScramUsers()); !slices.Equal(got, want) || !slices.Equal(users, []string{"ann"}) {
		t.Errorf("got %d, and the users %q", got, users)
	}
	r.alterScram([]scramDeletion{{Name: "ann", Mechanism: 2}})
	if users := slices.Collect(r.restored().ScramUsers()); len(users) > 0 {
		t.Errorf("the users are still %q", users)
	}
}

func TestACLsAreStoredOnceAndDeletedByFilter(t *testing.T) {
	allow := func(topic string) kmsg.CreateACLsRequestCreation {
		return kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:ann", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
	}
	r := newRig(t, 1)
	output := r.step(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{allow("a"), allow("a"), allow(""), allow("b\xff")}})
	results := resultOf(nil, output).(*kmsg.CreateACLsResponse).Results
	if len(output.Records) != 2 || results[1].ErrorCode != errcode.None || results[2].ErrorCode != errcode.InvalidRequest {
		t.Fatalf("%d records and %+v", len(output.Records), results)
	}
	if stored, restored := slices.Collect(r.image().ACLs().All()), slices.Collect(r.restored().ACLs().All()); len(stored) != 2 || !reflect.DeepEqual(stored, restored) {
		t.Errorf("%v came back as %v", stored, restored)
	}

	named := kmsg.DeleteACLsRequestFilter{ResourceType: 1, ResourceName: new("a"), ResourcePatternType: 1, Operation: 1, PermissionType: 1}
	deleted := r.ask(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{named, named, {ResourceType: 99}}}).(*kmsg.DeleteACLsResponse).Results
	if len(deleted[0].MatchingACLs) != 1 || len(deleted[1].MatchingACLs) != 1 || deleted[2].ErrorCode != errcode.InvalidRequest || r.image().ACLs().Len() != 1 {
		t.Errorf("got %+v, and %d are left", deleted, r.image().ACLs().Len())
	}
}
