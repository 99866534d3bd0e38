package differential

import "github.com/twmb/franz-go/pkg/kmsg"

const anonymous = "User:ANONYMOUS"

type grant = kmsg.CreateACLsRequestCreation

func credentialScenarios() []scenario {
	return []scenario{
		{name: "SCRAM credentials are kept", play: credentialsKept},
		{name: "ACLs are off", play: aclsOff, across: across(kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs)},
	}
}

func describeScram(users ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	request := &kmsg.DescribeUserSCRAMCredentialsRequest{}
	for _, user := range users {
		request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
	}
	return request
}

func credentialsKept(s *session) {
	upsert := func(user string, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: user, Mechanism: mechanism, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: []byte("password")},
		}}
	}
	remove := func(user string, mechanism int8) *kmsg.AlterUserSCRAMCredentialsRequest {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: mechanism}}}
	}
	ann, bob := s.name("ann"), s.name("bob")
	for _, edit := range []with{{"Name": ""}, {"Mechanism": 0}, {"Mechanism": 3}, {"Iterations": 4095}, {"Iterations": 16385}, {"Iterations": 16384}} {
		s.send(upsert(ann, 1), edit)
	}
	s.send(merge(upsert(bob, 1), upsert(bob, 2), upsert(ann, 2)))
	s.catchUp()
	s.send(describeScram(ann, bob))
	s.send(describeScram(ann, ann))
	s.send(merge(remove(ann, 1), remove(bob, 1), remove("", 1)))
	s.send(merge(remove(ann, 2), upsert(ann, 1)))
	s.catchUp()
	s.send(describeScram(ann))
	s.send(remove(ann, 2))
}

func aclsOff(s *session) {
	s.send(createACLs(allow("*", kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, s.name("a"))))
	s.send(describeACLs(anonymous))
	s.send(deleteACLs(anonymous, nil))
}

func allow(host string, operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) grant {
	return grant{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: anonymous, Host: host, Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func createACLs(grants ...grant) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: grants}
}

func describeACLs(principal string) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{ResourceType: 1, ResourcePatternType: 1, Principal: &principal, Operation: 1, PermissionType: 1}
}

func deleteACLs(principal string, host *string) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{
		{ResourceType: 1, ResourcePatternType: 1, Principal: &principal, Host: host, Operation: 1, PermissionType: 1},
	}}
}
