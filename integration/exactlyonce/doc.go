// Package exactlyonce runs Kafka Streams, Kafka Connect and Kafka's transactional copier against Minnow, kills them and
// the broker with SIGKILL, and demands exact results.
package exactlyonce
