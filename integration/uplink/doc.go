// Package uplink tests the forwarding of records from the real binary to a real
// Apache Kafka, over a link that can be cut and stalled. The build tag soak sends
// a million records, and adds the faults that take long.
package uplink
