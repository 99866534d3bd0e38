package main

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/cmd/minnow/internal/recovery/backup"
	"github.com/minnow/minnow/cmd/minnow/internal/web/console"
	"github.com/minnow/minnow/cmd/minnow/internal/web/controlhttp"
	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/cmd/minnow/internal/web/metrics"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

// scrapeBytes is the memory of one scrape of /metrics: its samples, and the compressor.
const scrapeBytes = 2 << 20

// listenHTTP returns nil if HTTP is off.
func listenHTTP(ctx context.Context, settings *config.Settings, logger *slog.Logger) (*httpapi.Server, error) {
	if _, _, isOn := settings.HTTPAddress(); !isOn {
		return nil, nil
	}
	return httpapi.Listen(ctx, settings, logger)
}

func serveHTTP(server *httpapi.Server, cluster *localcluster.Cluster) {
	server.Serve(httpapi.Options{Nodes: cluster.Nodes, Console: console.Handler(), Routes: httpRoutes(cluster), Version: release()})
}

// httpRoutes lists what is served beside the API and the console. Each route is in
// openapi.json, with the tag "mounted".
func httpRoutes(cluster *localcluster.Cluster) (routes []httpapi.Route) {
	routes = append(routes, httpapi.Route{
		Pattern: "GET /metrics", Needs: kmsg.ACLOperationDescribe, MemoryBytes: scrapeBytes, Handler: metrics.Handler(cluster.Nodes, release()),
	})
	routes = append(routes, backup.Route())
	routes = append(routes, controlhttp.Routes(cluster)...)
	return routes
}
