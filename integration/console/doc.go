// Package console tests the web console in headless Chromium, against the minnow binary and with kafkajs as the
// application that it watches.
//
// The tests are JavaScript, in testdata, and run under Node.js's test runner with Playwright. CHROMIUM names the browser
// if it is not on PATH. To run some of them:
//
//	go test ./console -v -args -only 'live tail'
package console
