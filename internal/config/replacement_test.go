package config

import "testing"

func TestOnlyABrokerForTestsReplacesDisconnectedMembersByDefault(t *testing.T) {
	for _, test := range []struct {
		values map[string]string
		want   bool
	}{
		{nil, false},
		{map[string]string{"minnow.ephemeral": "true"}, true},
		{map[string]string{"minnow.test.controls": "true"}, true},
		{map[string]string{"minnow.ephemeral": "true", "minnow.profile": "kafka"}, false},
		{map[string]string{"minnow.ephemeral": "true", string(ReplaceDisconnectedMembers): "false"}, false},
		{map[string]string{string(ReplaceDisconnectedMembers): "true"}, true},
	} {
		settings, err := Resolve(Layer{Values: test.values})
		if err != nil {
			t.Fatal(err)
		}
		if got := ReplaceDisconnectedMembers.Get(settings); got != test.want {
			t.Errorf("with %v it is %t", test.values, got)
		}
	}
}
