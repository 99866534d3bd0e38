package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestUnderAMemoryLimitALargeBatchIsReadInPagesAndALargeRecordIsNamed(t *testing.T) {
	e := start(t, "minnow.topics", "t", "minnow.memory.limit", "64MiB")
	header, part := batch.Plain(), strings.Repeat("x", 400_000)
	header.Codec = batch.Zstd
	records := nodetest.BatchOf(header, part, part, part, part, part, strings.Repeat("x", 3<<20), "last")
	nodetest.WantCode(t, nodetest.Dial(t, e.node().Addr()).Produce("t", 0, records).ErrorCode, errcode.None)

	first := e.ok("GET /api/v1/topics/t/records").has("records.*.offset", "[0 1]", "more", "true")
	e.ok("GET /api/v1/topics/t/records?from="+url.QueryEscape(first.at("next"))).has("records.*.offset", "[2 3]", "more", "true")
	e.call("GET /api/v1/topics/t/records?from=0:5").fails(400, "MESSAGE_TOO_LARGE", "offset 5")
	e.ok("GET /api/v1/topics/t/records?from=0:6").has("records.*.value", "[last]", "more", "false")
}

func TestUnderAMemoryLimitABodyIsBoundedInBytesAndInValues(t *testing.T) {
	e := start(t, "minnow.topics", "t", "minnow.memory.limit", "64MiB")
	body := func(count int, value string) string {
		return `{"records":[` + strings.Repeat("{},", count-1) + fmt.Sprintf(`{"value":%q}]}`, value)
	}
	e.ok("POST /api/v1/topics/t/records", body(1, strings.Repeat(`{,"`, 300_000))).has("receipts.*.offset", "[0]")
	e.call("POST /api/v1/topics/t/records", body(2_600_000, "")).fails(413, "BODY_TOO_LARGE", "1677721 bytes")
	e.call("POST /api/v1/topics/t/records", body(9000, "")).fails(413, "BODY_TOO_LARGE", "16384 JSON values")
}

func TestAnOperationWaitsForMemoryButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory, release := budget.New(4<<20), make(chan struct{})
		handler := withMemoryLease(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }), 0, memory.Share(budget.Operation))
		begin := func() <-chan int {
			c, status := new(connection), make(chan int, 1)
			c.account = memory.Open(func() { t.Error("an operation that was not waiting for its client was evicted") })
			go func() {
				reply := httptest.NewRecorder()
				handler.ServeHTTP(reply, httptest.NewRequestWithContext(context.WithValue(t.Context(), connectionKey{}, c), http.MethodGet, "/", nil))
				status <- reply.Code
			}()
			synctest.Wait()
			return status
		}
		began, first := time.Now(), begin()
		if status := <-begin(); status != http.StatusTooManyRequests || time.Since(began) != memoryWaitTimeout {
			t.Errorf("got %d after %v", status, time.Since(began))
		}
		third := begin()
		if close(release); <-first != http.StatusOK || <-third != http.StatusOK {
			t.Error("an operation that got its memory failed")
		}
	})
}
