// Package differential holds Minnow to Apache Kafka's answers.
//
// Its tests start both brokers from the same properties, play each scenario
// against both over raw connections, and compare the replies field by field.
// Package transcript says what is normalised first. Any other difference fails
// the test unless [Deliberate] lists it, and so does an entry of that list that
// no longer occurs, or a version of an API that no scenario sends.
//
// # Writing a scenario
//
// A scenario is a function in one of the scenarios_*_test.go files. It states
// no expected values, because Kafka supplies them:
//
//	func fetchBeyondTheEnd(s *session) {
//		topic := s.topic("orders", 1)
//		s.send(produce(topic, 0, s.batch("a", "b")))
//		s.send(fetch(topic, 0, 3), with{"IsolationLevel": 1})
//	}
//
// It runs once for each broker, so it may use ids from earlier replies. What it
// sends is compared, and what it asks is not. Send waits until Kafka has applied
// metadata and written markers. For anything else that happens in the
// background, wait with until before the next step.
//
// # Running
//
//	go test ./differential -run 'Replies/scenarios/fetch' -v -steps
//
// The flag -steps logs each request with Kafka's reply. MINNOW_TEST_KAFKA=HOST:PORT
// uses a running Kafka, which must have the suite's properties.
// MINNOW_TEST_BROKER=kafka puts Kafka on both sides, to show that a scenario is
// deterministic. The build tag soak adds many random sequences, and the
// scenarios that take minutes.
package differential
