// Package commands tests the client commands of the real binary: beside Apache Kafka, and on a cluster under load.
package commands
