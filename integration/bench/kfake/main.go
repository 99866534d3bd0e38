// Kfake runs franz-go's fake broker as a process, so that the benchmark can treat it as it does the others.
package main

import (
	"flag"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	port := flag.Int("port", 9092, "the port on 127.0.0.1")
	directory := flag.String("data-dir", "", "where to keep records")
	syncs := flag.Bool("sync", false, "fsync before acknowledging")
	flag.Parse()
	options := []kfake.Opt{kfake.Ports(*port), kfake.DataDir(*directory), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1)}
	if *syncs {
		options = append(options, kfake.SyncWrites())
	}
	if _, err := kfake.NewCluster(options...); err != nil {
		log.Fatal(err)
	}
	select {}
}
