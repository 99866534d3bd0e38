// Package registry is a schema registry with Confluent's REST API.
//
// A [Store] holds the subjects, schemas and settings, and answers each [Request] of the API. Its state
// changes only by applying the records of a journal, which is one partition of a compacted topic. The
// same function applies new records and replayed ones. An operation reads the state and returns
// records, and a reply is sent only once every record that it could have seen is committed. Only one
// Store writes a journal at a time, which is why an id is never given to two schemas.
//
// A [Backend] delivers a Request to the Store, on whichever broker that runs. [Handler] serves a
// Backend over HTTP, and [Client] wraps one in Go methods. Package service implements the Backend of a
// broker.
//
// All exported types are safe for concurrent use.
package registry
