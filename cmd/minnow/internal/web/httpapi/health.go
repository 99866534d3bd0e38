package httpapi

import (
	"errors"
	"net/http"

	"github.com/minnow/minnow/broker/node"
)

// liveness is the reply of a probe that has passed.
type liveness struct {
	// Status is "ok".
	Status string `json:"status"`
}

// answerProbe answers /healthz and /readyz. They need no login, so they reveal
// only the result and a general reason.
func answerProbe(w http.ResponseWriter, r *http.Request, served *service) {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		refuseMethod(w, r, []string{http.MethodGet})
	case r.URL.Path == "/healthz":
		WriteJSON(w, http.StatusOK, liveness{"ok"})
	case served == nil:
		WriteError(w, errStarting)
	default:
		answerReadiness(w, served.Nodes())
	}
}

// answerReadiness passes if any node of the process is ready.
func answerReadiness(w http.ResponseWriter, nodes []*node.Node) {
	err := errors.New("the broker is stopped")
	for _, n := range nodes {
		n.TouchDisk()
		err = n.Ready()
		if err == nil {
			WriteJSON(w, http.StatusOK, liveness{"ok"})
			return
		}
	}
	WriteError(w, Errorf(http.StatusServiceUnavailable, "UNAVAILABLE", "%v", err))
}

func isReady(n *node.Node) bool { return n.Ready() == nil }
