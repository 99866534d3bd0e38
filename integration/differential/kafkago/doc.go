// Package kafkago runs the broker tests of segmentio/kafka-go against Minnow,
// and that client against a compacted topic.
package kafkago
