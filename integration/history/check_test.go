package history_test

import (
	"slices"
	"testing"

	"github.com/minnow/minnow/integration/history"
)

// script is a History with shorthand for two partitions, one producer and one group.
type script struct {
	history.History

	left, right history.Partition
}

// acknowledge sends values to the left partition, acknowledged at offsets from 0.
func (s *script) acknowledge(values ...string) {
	for offset, value := range values {
		s.Send("producer", s.left, value).Acknowledged(int64(offset))
	}
}

// read has reader find values at offsets from 0. An empty value is an offset that the reader was not given.
func (s *script) read(reader string, partition history.Partition, values ...string) {
	for offset, value := range values {
		if value != "" {
			s.Read(reader, partition, int64(offset), value)
		}
	}
}

func (s *script) final(values ...string) { s.read(history.FinalReader, s.left, values...) }
func (s *script) fetched(offset int64)   { s.FetchedOffset("group", s.left, offset) }

// transact sends "l" to the left partition and "r" to the right one, with offset 5 for the group.
func (s *script) transact() *history.Transaction {
	transaction := s.Begin("producer")
	transaction.Send(s.left, "l").Acknowledged(0)
	transaction.Send(s.right, "r").Acknowledged(0)
	transaction.CommitOffset("group", s.left, 5)
	return transaction
}

func (s *script) finalBoth() {
	s.final("l")
	s.read(history.FinalReader, s.right, "r")
}

type scenario struct {
	name string
	play func(s *script)
	want []history.Kind
}

func kinds(kinds ...history.Kind) []history.Kind { return kinds }

func run(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			s := &script{left: history.Partition{Topic: "t"}, right: history.Partition{Topic: "t", Index: 1}}
			scenario.play(s)
			faults := s.Check()
			var got []history.Kind
			for _, fault := range faults {
				got = append(got, fault.Kind)
			}
			if !slices.Equal(got, scenario.want) {
				t.Errorf("found %q, want %q", faults, scenario.want)
			}
		})
	}
}

func TestFaultsOfPlainWrites(t *testing.T) {
	run(t, []scenario{
		{"all is well", func(s *script) {
			s.acknowledge("a", "b", "c")
			s.read("late and slow", s.left, "", "b")
			s.final("a", "b", "c")
		}, nil},
		{"an unanswered write may be there or not", func(s *script) {
			s.Send("producer", s.left, "dropped")
			s.Send("producer", s.left, "kept")
			s.final("kept")
		}, nil},
		{"producers may interleave", func(s *script) {
			s.Send("one", s.left, "a").Acknowledged(1)
			s.Send("two", s.left, "b").Acknowledged(0)
			s.final("b", "a")
		}, nil},
		{"acknowledged and gone", func(s *script) {
			s.acknowledge("a", "b")
			s.final("a")
		}, kinds(history.Lost)},
		{"read and gone", func(s *script) {
			s.Send("producer", s.left, "a")
			s.read("tail", s.left, "a")
		}, kinds(history.Lost)},
		{"stored twice", func(s *script) {
			s.acknowledge("a")
			s.final("a", "a")
		}, kinds(history.Duplicated)},
		{"stored out of order", func(s *script) {
			s.Send("producer", s.left, "a")
			s.Send("producer", s.left, "b")
			s.final("b", "a")
		}, kinds(history.Reordered)},
		{"at another offset", func(s *script) {
			s.acknowledge("a")
			s.final("", "a")
		}, kinds(history.Misplaced)},
		{"in another partition", func(s *script) {
			s.Send("producer", s.right, "a")
			s.final("a")
		}, kinds(history.Misplaced)},
		{"never sent", func(s *script) { s.final("a") }, kinds(history.Invented)},
		{"refused and stored", func(s *script) {
			s.Send("producer", s.left, "a").Refused()
			s.final("a")
		}, kinds(history.AbortedRead)},
		{"a reader is led past a record", func(s *script) {
			s.acknowledge("a", "b", "c")
			s.read("tail", s.left, "a", "", "c")
			s.final("a", "b", "c")
		}, kinds(history.Skipped)},
		{"a reader is led back", func(s *script) {
			s.acknowledge("a", "b")
			s.read("tail", s.left, "a", "b")
			s.read("tail", s.left, "a")
			s.final("a", "b")
		}, kinds(history.WentBackwards)},
		{"an offset is given out again", func(s *script) {
			s.acknowledge("a")
			s.acknowledge("b")
			s.final("b")
		}, kinds(history.Lost, history.WentBackwards)},
	})
}

func TestFaultsOfGroupOffsets(t *testing.T) {
	run(t, []scenario{
		{"all is well", func(s *script) {
			s.fetched(history.NoOffset)
			s.CommitOffset("group", s.left, 1).Acknowledged()
			s.CommitOffset("group", s.left, 2)
			s.fetched(1)
			s.fetched(2)
			s.CommitOffset("group", s.left, 3).Acknowledged()
			s.fetched(3)
		}, nil},
		{"below an acknowledged commit", func(s *script) {
			s.CommitOffset("group", s.left, 1).Acknowledged()
			s.CommitOffset("group", s.left, 2).Acknowledged()
			s.fetched(1)
		}, kinds(history.WentBackwards)},
		{"below an earlier fetch", func(s *script) {
			s.CommitOffset("group", s.left, 1)
			s.fetched(1)
			s.fetched(history.NoOffset)
		}, kinds(history.WentBackwards)},
		{"never committed", func(s *script) { s.fetched(7) }, kinds(history.Invented)},
	})
}

func TestFaultsOfTransactions(t *testing.T) {
	run(t, []scenario{
		{"committed and whole", func(s *script) {
			s.transact().Committed()
			s.finalBoth()
			s.fetched(5)
		}, nil},
		{"aborted and absent", func(s *script) {
			s.transact().Aborted()
			s.fetched(history.NoOffset)
		}, nil},
		{"unanswered and whole", func(s *script) {
			s.transact()
			s.fetched(history.NoOffset)
			s.finalBoth()
			s.fetched(5)
		}, nil},
		{"unanswered and absent", func(s *script) {
			s.transact()
			s.fetched(history.NoOffset)
		}, nil},
		{"committed and absent", func(s *script) {
			s.transact().Committed()
			s.fetched(history.NoOffset)
		}, kinds(history.WentBackwards, history.Lost, history.Lost)},
		{"an aborted record is read", func(s *script) {
			s.transact().Aborted()
			s.read("tail", s.left, "l")
		}, kinds(history.AbortedRead)},
		{"an aborted offset is fetched", func(s *script) {
			s.transact().Aborted()
			s.fetched(5)
		}, kinds(history.AbortedRead)},
		{"committed in one partition", func(s *script) {
			s.transact().Committed()
			s.final("l")
		}, kinds(history.HalfCommitted)},
		{"unanswered and in one partition", func(s *script) {
			s.transact()
			s.final("l")
		}, kinds(history.HalfCommitted)},
		{"records without the offset", func(s *script) {
			s.transact()
			s.finalBoth()
			s.fetched(history.NoOffset)
		}, kinds(history.HalfCommitted)},
		{"the offset without the records", func(s *script) {
			s.transact()
			s.fetched(5)
		}, kinds(history.HalfCommitted, history.HalfCommitted)},
	})
}
