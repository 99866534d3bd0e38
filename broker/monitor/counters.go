package monitor

import (
	"iter"
	"sync/atomic"
	"time"
)

// These limits cover every API key and error code that Kafka has.
const (
	maxAPIs       = 128
	maxErrorCodes = 192
)

// Traffic counts the records of producers and consumers.
type Traffic struct {
	BytesIn, BytesOut, RecordsIn, RecordsOut atomic.Int64
}

// In counts a batch that a producer wrote.
func (t *Traffic) In(bytes, records int64) {
	t.BytesIn.Add(bytes)
	t.RecordsIn.Add(records)
}

// Out counts batches that a consumer was sent.
func (t *Traffic) Out(bytes, records int64) {
	t.BytesOut.Add(bytes)
	t.RecordsOut.Add(records)
}

const bucketCount = 15

func bucketBounds() [bucketCount]time.Duration {
	const micro, milli = time.Microsecond, time.Millisecond
	return [...]time.Duration{
		100 * micro, 250 * micro, 500 * micro, milli, 2500 * micro, 5 * milli, 10 * milli, 25 * milli,
		50 * milli, 100 * milli, 250 * milli, time.Second, 2500 * milli, 10 * time.Second, 30 * time.Second,
	}
}

// Histogram counts durations in fixed buckets. A nil Histogram ignores observations.
type Histogram struct {
	// The last element of counts is for durations above the highest bound.
	counts [bucketCount + 1]atomic.Uint64
	// The sum is in microseconds, because in nanoseconds the waiting fetches of 10,000 idle
	// consumers would overflow it within ten days.
	sumMicros atomic.Int64
}

// Observe counts one duration.
func (h *Histogram) Observe(took time.Duration) {
	if h == nil {
		return
	}
	bucket := 0
	for bounds := bucketBounds(); bucket < bucketCount && took > bounds[bucket]; {
		bucket++
	}
	h.counts[bucket].Add(1)
	h.sumMicros.Add(took.Microseconds())
}

// Count returns how many durations there have been.
func (h *Histogram) Count() (count uint64) {
	for i := range h.counts {
		count += h.counts[i].Load()
	}
	return count
}

// Read returns the count, the sum, and the count up to each bound. Times are in seconds.
func (h *Histogram) Read() (count uint64, sum float64, upTo map[float64]uint64) {
	upTo = make(map[float64]uint64, bucketCount)
	for i, bound := range bucketBounds() {
		count += h.counts[i].Load()
		upTo[bound.Seconds()] = count
	}
	return count + h.counts[bucketCount].Load(), float64(h.sumMicros.Load()) / 1e6, upTo
}

// API counts the requests of one API.
type API struct {
	// Durations run from a request's arrival until its response is ready.
	Durations Histogram
	// errors is indexed by error code. Index 0 is used for UNKNOWN_SERVER_ERROR, whose code is -1.
	errors [maxErrorCodes]atomic.Int64
}

// Errors yields each error code that a response has had, with its count.
func (a *API) Errors() iter.Seq2[int16, int64] {
	return func(yield func(int16, int64) bool) {
		for index := range int16(maxErrorCodes) {
			code := index
			if index == 0 {
				code = -1
			}
			if count := a.errors[index].Load(); count > 0 && !yield(code, count) {
				return
			}
		}
	}
}

// Served counts a request that arrived at began, with the first error code of its
// response or zero.
func (r *Recorder) Served(connection *Connection, key int16, began Uptime, errorCode int16) {
	if connection.Role() == Application {
		r.Requests.Add(1)
		if errorCode != 0 {
			r.Errors.Add(1)
		}
	}
	api := r.apis[key].Load()
	if api == nil {
		r.apis[key].CompareAndSwap(nil, new(API))
		api = r.apis[key].Load()
	}
	api.Durations.Observe(r.Now() - began)
	if errorCode > 0 && errorCode < maxErrorCodes {
		api.errors[errorCode].Add(1)
	} else if errorCode != 0 {
		api.errors[0].Add(1)
	}
}

// APIs yields the counters of each API that has been used, in order of key.
func (r *Recorder) APIs() iter.Seq2[int16, *API] {
	return func(yield func(int16, *API) bool) {
		for key := range int16(maxAPIs) {
			if api := r.apis[key].Load(); api != nil && !yield(key, api) {
				return
			}
		}
	}
}

// Metric describes a family of Prometheus samples. It lets a package export metrics without
// depending on the Prometheus library.
type Metric struct {
	// Name is without the prefix "minnow_". A counter's name ends in "_total".
	Name, Help string
	// Counter is false for a gauge.
	Counter bool
	// Labels leaves out "node", which is added to every sample.
	Labels []string
}

// Emit takes one sample, with a value for each of its metric's labels.
type Emit = func(metric Metric, value float64, labels ...string)
