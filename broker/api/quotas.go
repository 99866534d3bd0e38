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

func (s *Server) quotaOf(call *Call, direction quota.Direction) quota.Limit {
	quotas := s.Metadata.Image().Quotas()
	if quotas.Len() == 0 {
		return quota.Limit{}
	}
	// Quotas name a user without the type of the principal.
	_, user, _ := strings.Cut(call.Principal, ":")
	return quotas.Limit(direction, user, call.ClientID)
}

// withinQuota caps the size of a fetch at a second's worth, so that the pause
// after it stays far below a client's timeout.
func withinQuota(limit quota.Limit, maxBytes int32) int32 {
	if limit.BytesPerSecond == 0 {
		return maxBytes
	}
	return int32(min(int64(maxBytes), limit.BytesPerSecond))
}

// chargeQuota counts bytes against a quota, and returns the throttle time of the
// response. That is sent at once, and the connection then goes unread for that
// long: a client that waits by itself loses nothing more, and one that does not
// is held all the same.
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
