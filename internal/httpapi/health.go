package httpapi

import (
	"net/http"
	"slices"

	"github.com/minnow/minnow/internal/node"
)

// liveness is the reply of a probe that has passed.
type liveness struct {
	// Status is "ok".
	Status string `json:"status"`
}

// answerProbe answers /healthz and /readyz. They are open to all, so they tell
// nothing but the verdict.
func answerProbe(w http.ResponseWriter, r *http.Request, served *service) {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		refuseMethod(w, r, []string{http.MethodGet})
	case r.URL.Path == "/healthz":
		WriteJSON(w, http.StatusOK, liveness{"ok"})
	case served == nil:
		WriteError(w, errStarting)
	case !slices.ContainsFunc(served.Nodes(), isReady):
		WriteError(w, Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "the broker is stopped, shutting down, fenced, or without a controller"))
	default:
		WriteJSON(w, http.StatusOK, liveness{"ok"})
	}
}

func isReady(n *node.Node) bool {
	if n.Server() == nil {
		return true
	}
	// A broker that is cut off cannot learn that it has been fenced.
	if quorum, _ := n.Metadata().Quorum(); quorum.Leader == 0 {
		return false
	}
	self := n.Image().Broker(n.Settings().NodeID())
	return self != nil && !self.Fenced && !self.ShuttingDown
}
