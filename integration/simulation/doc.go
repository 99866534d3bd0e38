// Package simulation runs whole clusters, with franz-go clients, on a simulated
// network, simulated disks and the fake clock of testing/synctest. Each seed
// injects faults, heals them, and then judges what the clients saw and what the
// replicas hold.
//
// Every seed has producers, transactions, a share group, and a group whose members
// speak the classic protocol, the consumer protocol, or each in turn.
//
// A seed fixes the cluster's shape, the workload and the plan of faults, but not
// the schedule of goroutines, so a failure prints everything that happened.
//
//	go test -tags synctests ./simulation                           a few seeds
//	go test -tags synctests ./simulation -first 500 -seeds 100     seeds 500 to 599
//	go test -tags synctests,soak ./simulation                      1,000 seeds
package simulation
