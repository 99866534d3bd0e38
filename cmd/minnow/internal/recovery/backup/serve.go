package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
)

const (
	// Path is where the HTTP endpoint serves archives.
	Path = "/api/v1/backup"
	// stallTimeout ends a backup whose reader has stopped, since it keeps deleted segments on disk.
	stallTimeout = time.Minute
	// lockTimeout lets a request wait for a previous backup that has sent its last byte but not
	// yet finished.
	lockTimeout = 5 * time.Second
)

// snapshotOf returns a snapshot of a running node: a full one if it is a lone broker, unless
// only the metadata is wanted. Calls for one node must not overlap.
func snapshotOf(n *node.Node, metadataOnly bool) (*Snapshot, error) {
	id, members := n.Settings().NodeID(), n.Metadata().Members()
	if metadataOnly || !n.IsBroker() || !isLone(id, members, n.Image()) {
		return newSnapshot(id, members, n.MetadataKeys(), n.Image()), nil
	}
	image, captures, err := captureLogs(n.Replicas())
	if err != nil {
		return nil, err
	}
	snapshot := newSnapshot(id, members, n.MetadataKeys(), image)
	snapshot.addRecords(captures, n.ClockHistory(), n.Losses())
	if !isLone(id, members, image) {
		snapshot.Release()
		return nil, errors.New("another broker has just joined: try again")
	}
	return snapshot, nil
}

// Route serves archives, one at a time. It requires CLUSTER_ACTION, since
// an archive holds every record and credential.
func Route() httpapi.Route {
	running := make(chan struct{}, 1)
	return httpapi.Route{Pattern: "GET " + Path, Needs: kmsg.ACLOperationClusterAction, GivesSecrets: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var metadataOnly bool
		switch r.URL.RawQuery {
		case "", "metadataOnly=false":
		case "metadataOnly", "metadataOnly=", "metadataOnly=true":
			metadataOnly = true
		default:
			// Refuse a misspelt parameter, or a request for only the metadata could get all records.
			httpapi.WriteError(w, httpapi.Errorf(http.StatusBadRequest, "INVALID_REQUEST", "the only parameter is metadataOnly, which is true or false"))
			return
		}
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
			serve(w, r, httpapi.RequesterOf(r), metadataOnly)
		case <-time.After(lockTimeout):
			httpapi.WriteError(w, httpapi.Errorf(http.StatusConflict, "BACKUP_IN_PROGRESS", "another backup is being taken: try again when it is done"))
		case <-r.Context().Done():
		}
	})}
}

func serve(w http.ResponseWriter, r *http.Request, caller httpapi.Requester, metadataOnly bool) {
	snapshot, err := snapshotOf(caller.Node, metadataOnly)
	if err != nil {
		httpapi.WriteError(w, httpapi.Errorf(http.StatusServiceUnavailable, "KAFKA_STORAGE_ERROR", "no backup can be taken: %v", err))
		return
	}
	defer snapshot.Release()
	w.Header().Set("Content-Type", "application/x-tar")
	w.Header().Set("Content-Disposition", `attachment; filename="minnow-backup.tar"`)
	if r.Method == http.MethodHead {
		return
	}
	logger, response := caller.Node.Logger().With("principal", caller.Principal, "host", caller.Host), http.NewResponseController(w)
	if err := snapshot.Write(r.Context(), deadlineWriter{w, response}); err != nil {
		if !errors.Is(err, context.Canceled) {
			logger.Warn("a backup failed", "error", err)
		}
		// A client that does not read the archive must see the failure too.
		_ = response.Flush()
		panic(http.ErrAbortHandler)
	}
	logger.Info("sent a backup", "kind", snapshot.header.Kind, "bytes", snapshot.header.SegmentBytes)
}

// deadlineWriter gives each write its own deadline, however long all of them take.
type deadlineWriter struct {
	to       io.Writer
	response *http.ResponseController
}

func (w deadlineWriter) Write(data []byte) (int, error) {
	if err := w.response.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return w.to.Write(data)
}

// captureLogs captures every replica's log at one instant, and returns the image that the logs then
// match. The caller must release the captures.
func captureLogs(set *replica.Set) (image *metadata.Image, captures []*log.Capture, err error) {
	set.Freeze(func(replicas []*replica.Partition, unavailable int) {
		if unavailable > 0 {
			err = fmt.Errorf("%d replicas are being repaired or removed: try again shortly", unavailable)
			return
		}
		var logs []*log.Log
		for _, p := range replicas {
			if !p.IsOnline() {
				err = fmt.Errorf("partition %s-%d is offline: stop the broker and %s", p.TopicName(), p.Key().Partition, datadir.Advice(set.Dir.Path()))
				return
			}
			logs = append(logs, p.Log())
		}
		image = set.Image()
		captures, err = log.CaptureTogether(logs)
	})
	return image, captures, err
}
