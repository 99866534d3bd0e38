package quota

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

type op = kmsg.AlterClientQuotasRequestEntryOp

// entryOf reads an entity as TYPE=NAME, or TYPE alone for the default.
func entryOf(entity string, ops ...op) kmsg.AlterClientQuotasRequestEntry {
	requested := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for word := range strings.FieldsSeq(entity) {
		kind, name, isNamed := strings.Cut(word, "=")
		part := kmsg.AlterClientQuotasRequestEntryEntity{Type: kind}
		if isNamed {
			part.Name = &name
		}
		requested.Entity = append(requested.Entity, part)
	}
	return requested
}

func producing(rate float64) op { return op{Key: produceKey, Value: rate} }

func alter(t *testing.T, table Table, entries ...kmsg.AlterClientQuotasRequestEntry) Table {
	t.Helper()
	_, changes := table.Alter(&kmsg.AlterClientQuotasRequest{Entries: entries})
	if len(changes) != len(entries) {
		t.Fatalf("%d of %d entries changed something", len(changes), len(entries))
	}
	for _, change := range changes {
		table = table.With(change.Entity, change.Rates)
	}
	return table
}

func TestMostSpecificQuotaApplies(t *testing.T) {
	order := []string{"user=u client-id=c", "user=u client-id", "user=u", "user client-id=c", "user client-id", "user", "client-id=c", "client-id"}
	var table Table
	for rank, entity := range order {
		table = alter(t, table, entryOf(entity, producing(float64(rank+1))))
	}
	for rank, entity := range order {
		limit := table.Limit(Produce, "u", "c")
		if limit.BytesPerSecond != int64(rank+1) || table.Limit(Fetch, "u", "c") != (Limit{}) {
			t.Fatalf("%s should apply, but got %+v", entity, limit)
		}
		holder := limit.account.holder
		if (holder.User.Name == "u") != strings.Contains(entity, userType) || (holder.Client.Name == "c") != strings.Contains(entity, clientType) {
			t.Errorf("the quota of %s is held by %+v", entity, holder)
		}
		table = alter(t, table, entryOf(entity, op{Key: produceKey, Remove: true}))
	}
	if table.Len() != 0 {
		t.Errorf("%d entities are left", table.Len())
	}
}

func TestBadEntriesAreRefusedAndChangeNothing(t *testing.T) {
	for name, entries := range map[string][]kmsg.AlterClientQuotasRequestEntry{
		"no entity":       {entryOf("", producing(1))},
		"unknown type":    {entryOf("group=g", producing(1))},
		"empty name":      {entryOf("user=", producing(1))},
		"long name":       {entryOf("user="+strings.Repeat("u", maxNameBytes+1), producing(1))},
		"user and ip":     {entryOf("user=u ip=127.0.0.1")},
		"bytes for an ip": {entryOf("ip=127.0.0.1", producing(1))},
		"not enforced":    {entryOf("user=u", producing(1), op{Key: "request_percentage", Value: 1})},
		"zero":            {entryOf("user=u", producing(0))},
		"fraction":        {entryOf("user=u", producing(1.5))},
		"not a number":    {entryOf("user=u", producing(math.NaN()))},
		"too large":       {entryOf("user=u", producing(1e19))},
		"key twice":       {entryOf("user=u", producing(1), producing(2))},
		"entity twice":    {entryOf("user=u client-id", producing(1)), entryOf("client-id user=u", producing(2))},
	} {
		response, changes := Table{}.Alter(&kmsg.AlterClientQuotasRequest{Entries: entries})
		if len(response.Entries) != 1 || response.Entries[0].ErrorCode != errcode.InvalidRequest || len(changes) > 0 {
			t.Errorf("%s: %+v, %v", name, response.Entries, changes)
		}
	}
	for name, request := range map[string]*kmsg.AlterClientQuotasRequest{
		"a dry run":        {ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{entryOf("user", producing(math.MaxInt64))}},
		"removing nothing": {Entries: []kmsg.AlterClientQuotasRequestEntry{entryOf("ip", op{Key: "connection_creation_rate", Remove: true})}},
	} {
		if response, changes := (Table{}).Alter(request); response.Entries[0].ErrorCode != errcode.None || len(changes) > 0 {
			t.Errorf("%s: %+v, %v", name, response.Entries, changes)
		}
	}
}

func TestDescribeFilters(t *testing.T) {
	table := alter(t, Table{}, entryOf("client-id=c", producing(1)), entryOf("user=u", producing(2)),
		entryOf("user=u client-id", producing(3)), entryOf("user=u client-id=c", producing(4)))
	user := component{EntityType: userType, Match: new("u")}
	anyOf := func(kind string) component { return component{EntityType: kind, MatchType: kmsg.QuotasMatchTypeAny} }
	for _, test := range []struct {
		filter []component
		strict bool
		want   string
	}{
		{nil, false, "1234"},
		{nil, true, ""},
		{[]component{user}, false, "234"},
		{[]component{user}, true, "2"},
		{[]component{user, {EntityType: clientType, MatchType: kmsg.QuotasMatchTypeDefault}}, true, "3"},
		{[]component{anyOf(clientType)}, false, "134"},
		{[]component{anyOf(ipType)}, false, ""},
		{[]component{anyOf("group")}, false, "UNSUPPORTED_VERSION"},
		{[]component{user, user}, false, "INVALID_REQUEST"},
		{[]component{user, anyOf(ipType)}, false, "INVALID_REQUEST"},
		{[]component{{EntityType: userType}}, false, "INVALID_REQUEST"},
		{[]component{{EntityType: userType, MatchType: 3}}, false, "INVALID_REQUEST"},
	} {
		response := table.Describe(&kmsg.DescribeClientQuotasRequest{Components: test.filter, Strict: test.strict})
		var got strings.Builder
		got.WriteString(strings.TrimPrefix(errcode.Name(response.ErrorCode), "NONE"))
		for _, described := range response.Entries {
			fmt.Fprint(&got, described.Values[0].Value)
		}
		if got.String() != test.want {
			t.Errorf("%+v: got %q", test, &got)
		}
	}
}

func TestClientThatPausesAsToldGetsItsRate(t *testing.T) {
	limit := alter(t, Table{}, entryOf("user", producing(1_000_000))).Limit(Produce, "u", "c")
	for _, requestBytes := range []int{100, 16_000, 5_000_000} {
		var meter Meter
		began := time.Unix(0, 0)
		now := began
		for range 20_000_000 / requestBytes {
			now = now.Add(meter.Charge(limit, requestBytes, now))
		}
		// The first second's worth is free.
		if took := now.Sub(began).Round(time.Millisecond); took != 19*time.Second {
			t.Errorf("20 MB in requests of %d bytes took %v", requestBytes, took)
		}
		if pause := meter.Charge(limit, 3_000_000, now.Add(time.Hour)); pause != 2*time.Second {
			t.Errorf("an idle hour was saved up: the pause is %v", pause)
		}
	}
}

func TestRaisedQuotaShortensThePause(t *testing.T) {
	var meter Meter
	table, now := alter(t, Table{}, entryOf("user", producing(1))), time.Unix(0, 0)
	if pause := meter.Charge(table.Limit(Produce, "u", ""), 1001, now); pause != maxThrottle {
		t.Errorf("the pause is %v", pause)
	}
	table = alter(t, table, entryOf("user", producing(1000)))
	if pause := meter.Charge(table.Limit(Produce, "u", ""), 0, now); pause != time.Second {
		t.Errorf("the pause is %v", pause)
	}
}

func TestAccountsAreBounded(t *testing.T) {
	var meter Meter
	table, now := alter(t, Table{}, entryOf("client-id", producing(10))), time.Unix(0, 0)
	var pause time.Duration
	for number := range maxAccounts + 3 {
		pause = meter.Charge(table.Limit(Produce, "", fmt.Sprint(number)), 10, now)
	}
	if len(meter.balances) != maxAccounts+1 || pause != 2*time.Second {
		t.Errorf("%d accounts, and the last client pauses for %v", len(meter.balances), pause)
	}
	meter.Charge(table.Limit(Produce, "", "later"), 10, now.Add(time.Minute))
	if len(meter.balances) != 1 {
		t.Errorf("%d accounts are left", len(meter.balances))
	}
}
