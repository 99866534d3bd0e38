// Package registry is a schema registry with Confluent's REST API.
//
// A [Store] holds the subjects, schemas and settings, and answers each [Request] of the API. Its state
// changes only by applying the records of a journal, with the same function live and on replay. An
// operation reads the state and returns records, and a reply is sent only once every record that it
// could have seen is committed. Only one Store writes a journal at a time, which is why an id is never
// given to two schemas.
//
// A [Backend] takes a Request to the Store, wherever that runs. [Handler] puts HTTP in front of a
// Backend, and [Client] puts Go methods there. Package service is the Backend of a broker.
//
// All exported types are safe for concurrent use.
package registry
