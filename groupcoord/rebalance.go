package groupcoord

import (
	"context"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol/errcode"
)

// Rebalance forces a rebalance of a classic or consumer group. It exists so that users can test
// their clients.
func (s *Service) Rebalance(ctx context.Context, id string) error {
	_, err := call(ctx, s, s.partitionFor(id), (*machine).forceRebalance, id)
	return err
}

func (m *machine) forceRebalance(s *step.Step, id string) (none struct{}, err error) {
	found := m.groups[id]
	if found != nil && found.IsEmpty() {
		return none, errcode.New(errcode.InvalidRequest, "the group %s has no members", id)
	}
	switch found := found.(type) {
	case *classic.Group:
		found.ForceRebalance(s)
	case *consumer.Group:
		found.ForceRebalance(s)
	case nil:
		return none, errcode.New(errcode.GroupIDNotFound, "there is no group %s", id)
	default:
		return none, errcode.New(errcode.InvalidRequest, "%s is a share group, whose members own no partitions", id)
	}
	return none, nil
}
