package api

import (
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/protocol/errcode"
)

func (s *Server) describeClientQuotas(_ context.Context, _ *Call, request *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	return s.Metadata.Image().Quotas().Describe(request)
}

func (s *Server) alterClientQuotas(ctx context.Context, _ *Call, request *kmsg.AlterClientQuotasRequest) kmsg.Response {
	forwarded, err := s.callController(ctx, request, defaultTimeoutMillis)
	if err == nil {
		return forwarded
	}
	response := kmsg.NewPtrAlterClientQuotasResponse()
	for _, entry := range request.Entries {
		response.Entries = append(response.Entries, kmsg.AlterClientQuotasResponseEntry{
			Entity: quota.EntityOf(entry), ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

// quotaOf returns the byte rate that applies to a client (KIP-13), or the zero Limit if it has no
// quota.
func (s *Server) quotaOf(call *Call, direction quota.Direction) quota.Limit {
	quotas := s.Metadata.Image().Quotas()
	if quotas.Len() == 0 {
		return quota.Limit{}
	}
	// Quotas name a user without the type of the principal.
	_, user, _ := strings.Cut(call.Principal, ":")
	return quotas.Limit(direction, user, call.ClientID)
}

// withinQuota limits a fetch to one second of its quota, so that the throttle time after it stays far
// below a client's timeout.
func withinQuota(limit quota.Limit, maxBytes int32) int32 {
	if limit.BytesPerSecond == 0 {
		return maxBytes
	}
	return int32(min(int64(maxBytes), limit.BytesPerSecond))
}

// chargeQuota counts bytes against a quota, and returns the throttle time for the response. As in
// KIP-219, the response is sent at once, and the broker then stops reading the connection for that
// long. So a client is throttled whether or not it waits by itself.
func (s *Server) chargeQuota(call *Call, limit quota.Limit, bytes int) (throttleMillis int32) {
	if limit.BytesPerSecond == 0 {
		return 0
	}
	now := time.Now()
	pause := s.meter.Charge(limit, bytes, now).Truncate(time.Millisecond)
	if pause > 0 {
		call.throttledUntil.Store(new(now.Add(pause)))
	}
	return int32(pause.Milliseconds())
}

// AwaitThrottle returns when the connection's next request may be read, or ctx has ended.
func (c *Client) AwaitThrottle(ctx context.Context) {
	if c.throttledUntil.Load() != nil {
		_ = backoff.Sleep(ctx, time.Until(*c.throttledUntil.Swap(nil)))
	}
}
