package backup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
)

const (
	// Path is where the HTTP endpoint serves archives.
	Path = "/api/v1/backup"
	// stallTimeout ends a backup whose reader has stopped, since it keeps deleted segments on disk.
	stallTimeout = time.Minute
	// turnPatience lets a request outwait a backup whose client already has its last byte.
	turnPatience = 5 * time.Second
)

// ofNode returns a cut of a running node: a full one if it is a lone broker, unless
// only the metadata is wanted. Calls for one node must not overlap.
func ofNode(n *node.Node, metadataOnly bool) (*Cut, error) {
	id, members := n.Settings().NodeID(), n.Metadata().Members()
	if metadataOnly || !n.IsBroker() || !isLone(id, members, n.Image()) {
		return newCut(id, members, n.MetadataKeys(), n.Image()), nil
	}
	image, captures, err := n.Replicas().Capture()
	if err != nil {
		return nil, err
	}
	cut := newCut(id, members, n.MetadataKeys(), image)
	if cut.addRecords(captures, n.ClockHistory(), n.Losses()); !isLone(id, members, image) {
		cut.Release()
		return nil, errors.New("another broker has just joined: try again")
	}
	return cut, nil
}

// Route serves archives, one at a time. It takes the right that brokers have, since
// an archive holds every record and credential.
func Route() httpapi.Route {
	turn := make(chan struct{}, 1)
	return httpapi.Route{Pattern: "GET " + Path, Needs: kmsg.ACLOperationClusterAction, GivesSecrets: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var metadataOnly bool
		switch r.URL.RawQuery {
		case "", "metadataOnly=false":
		case "metadataOnly", "metadataOnly=", "metadataOnly=true":
			metadataOnly = true
		default:
			// A misspelling must not hand out the records.
			httpapi.WriteError(w, httpapi.Errorf(http.StatusBadRequest, "INVALID_REQUEST", "the only parameter is metadataOnly, which is true or false"))
			return
		}
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
			serve(w, r, httpapi.CallerOf(r), metadataOnly)
		case <-time.After(turnPatience):
			httpapi.WriteError(w, httpapi.Errorf(http.StatusConflict, "BACKUP_IN_PROGRESS", "another backup is being taken: try again when it is done"))
		case <-r.Context().Done():
		}
	})}
}

func serve(w http.ResponseWriter, r *http.Request, caller httpapi.Caller, metadataOnly bool) {
	cut, err := ofNode(caller.Node, metadataOnly)
	if err != nil {
		httpapi.WriteError(w, httpapi.Errorf(http.StatusServiceUnavailable, "KAFKA_STORAGE_ERROR", "no backup can be taken: %v", err))
		return
	}
	defer cut.Release()
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Content-Disposition", `attachment; filename="minnow-backup.tar"`)
	if r.Method == http.MethodHead {
		return
	}
	logger, response := caller.Node.Logger().With("principal", caller.Principal, "host", caller.Host), http.NewResponseController(w)
	if err := cut.Write(r.Context(), patientWriter{w, response}); err != nil {
		if !errors.Is(err, context.Canceled) {
			logger.Warn("a backup failed", "error", err)
		}
		// A client that does not read the archive must see the failure too.
		_ = response.Flush()
		panic(http.ErrAbortHandler)
	}
	logger.Info("sent a backup", "kind", cut.header.Kind, "bytes", cut.header.SegmentBytes)
}

// patientWriter gives each write its own deadline, however long all of them take.
type patientWriter struct {
	to       io.Writer
	response *http.ResponseController
}

func (w patientWriter) Write(data []byte) (int, error) {
	if err := w.response.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return w.to.Write(data)
}
