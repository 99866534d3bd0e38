// Package simulation runs whole clusters, with franz-go clients, on a simulated
// network, simulated disks and the fake clock of testing/synctest. Each seed
// injects faults, heals them, and then judges what the clients saw and what the
// replicas hold. The faults are listed in faults_test.go.
//
// Every seed has producers, transactions of both protocols, a compacted topic, a
// share group, and a group whose members speak the classic protocol, the consumer
// protocol, or each in turn. No reader checks CRCs. One seed in four runs under
// --durability os, and one in four has a cluster that grew from a lone node.
//
// A seed fails if:
//
//   - an acknowledged record or offset is lost, duplicated or reordered, or a
//     transaction is visible in part or after its abort;
//   - a committed batch that was served is later hidden, changed or served with damage,
//     or a leader's latest offset goes back;
//   - the replicas differ, or one has a key that was deleted;
//   - a share group gets a record again after finishing it, or from a former leader;
//   - health is "healthy" during a problem that has lasted 15 seconds, or is not at the end;
//   - a node stops without cause, or the cluster does not recover from the faults.
//
// A seed fixes the cluster's shape, the workload and the plan of faults, but not
// the schedule of goroutines, so a failure prints everything that happened.
//
//	go test -tags synctests ./simulation                           a few seeds
//	go test -tags synctests ./simulation -first 500 -seeds 100     seeds 500 to 599
//	go test -tags synctests ./simulation -faults restore,damage    only these kinds of fault
//	go test -tags synctests,soak -timeout 1h ./simulation          1,000 seeds
package simulation
