// Package transcript turns Kafka replies into trees that can be compared
// between two brokers, and compares them.
//
// Every field is kept. Only these are normalised:
//
//   - Ids that a broker makes up (topic, producer, member, session, cluster,
//     directory) become numbers in order of first appearance, so an id that
//     should repeat or change must do so on both sides. A position in the
//     metadata log counts as an id.
//   - Addresses: ports, the data directory and the size of its disk.
//   - Times read from the broker's clock become "now". Times that the scenario
//     chose stay exact.
//   - Free text is reduced to null, empty or text. The three are told apart,
//     except that the candidate may explain an error that Kafka leaves bare.
//
// The entries of a list are matched by their name or number, and their order
// is compared too, except in the lists that Kafka fills from a hash table.
//
// A Normaliser belongs to one run of one scenario, and to one goroutine.
package transcript
