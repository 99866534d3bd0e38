package step

import (
	"cmp"
	"container/heap"
	"time"
)

// Timer is a deadline in a Timers heap. Its owner embeds it, so resetting it does not allocate.
// It must not be copied once it has been set.
type Timer struct {
	// Fire runs in a step of its own when the deadline has passed.
	Fire func(*Step)

	due time.Time
	// sequence makes timers that are due together fire in the order they were set.
	sequence uint64
	// position is the timer's index in the heap plus one, or zero while stopped.
	position int
}

// IsRunning reports whether the timer is set, and has neither fired nor been stopped.
func (t *Timer) IsRunning() bool { return t.position != 0 }

// Timers orders the deadlines of all groups of one machine. The zero value is
// ready for use.
type Timers struct {
	heap     timerHeap
	sequence uint64
}

// Set starts a timer, or moves it if it is running.
func (t *Timers) Set(timer *Timer, due time.Time) {
	t.sequence++
	timer.due, timer.sequence = due, t.sequence
	if timer.position == 0 {
		heap.Push(&t.heap, timer)
	} else {
		heap.Fix(&t.heap, timer.position-1)
	}
}

// SetAfter sets a timer to fire delay after the step's time.
func (t *Timers) SetAfter(s *Step, timer *Timer, delay time.Duration) {
	t.Set(timer, s.Now.Monotonic.Add(delay))
}

// RetryUntilStopped makes a timer call write when it fires, and again every second. The caller must
// stop the timer when the records from write are applied, so write is repeated only if the journal
// rejects them.
func (t *Timers) RetryUntilStopped(timer *Timer, write func(*Step)) {
	timer.Fire = func(s *Step) {
		t.SetAfter(s, timer, time.Second)
		write(s)
	}
}

// Stop stops a timer, if it is running.
func (t *Timers) Stop(timer *Timer) {
	if timer.position != 0 {
		heap.Remove(&t.heap, timer.position-1)
	}
}

// Next returns the earliest deadline, or zero if no timer is running.
func (t *Timers) Next() time.Time {
	if len(t.heap) == 0 {
		return time.Time{}
	}
	return t.heap[0].due
}

// FireNext stops and fires the earliest timer, if it is due. It fires only one, so the records
// of two groups never have to fit in one batch.
func (t *Timers) FireNext(s *Step) {
	if len(t.heap) == 0 || t.heap[0].due.After(s.Now.Monotonic) {
		return
	}
	timer := t.heap[0]
	t.Stop(timer)
	timer.Fire(s)
}

type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return cmp.Or(h[i].due.Compare(h[j].due), cmp.Compare(h[i].sequence, h[j].sequence)) < 0
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *timerHeap) Push(element any) {
	if timer, ok := element.(*Timer); ok {
		*h = append(*h, timer)
		timer.position = len(*h)
	}
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	timer.position = 0
	return timer
}
