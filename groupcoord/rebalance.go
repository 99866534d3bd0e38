package groupcoord

import (
	"context"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// forceRebalance is answered with struct{}.
type forceRebalance struct{ id string }

// Rebalance starts a rebalance of a classic or a consumer group that has no other
// cause for one. It is for tests of clients.
func (s *Service) Rebalance(ctx context.Context, id string) error {
	_, err := ask[struct{}](ctx, s, id, forceRebalance{id})
	return err
}

func (m *machine) forceRebalance(s *step.Step, message forceRebalance) any {
	found := m.groups[message.id]
	if found != nil && found.IsEmpty() {
		return errcode.New(errcode.InvalidRequest, "the group %s has no members", message.id)
	}
	switch found := found.(type) {
	case *classic.Group:
		found.ForceRebalance(s)
	case *consumer.Group:
		found.ForceRebalance(s)
	case nil:
		return errcode.New(errcode.GroupIDNotFound, "there is no group %s", message.id)
	default:
		return errcode.New(errcode.InvalidRequest, "%s is a share group, whose members own no partitions", message.id)
	}
	return struct{}{}
}
