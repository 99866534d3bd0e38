package replica

// These let the tests of the subpackages, which import this package, use the fixture.

type Fixture = fixture

var WithReplica = withReplica

func (f *fixture) Set() *Set                                { return f.topic.set }
func (f *fixture) Forward()                                 { f.topic.isForwarded = true }
func (f *fixture) Must(err error)                           { f.t.Helper(); f.must(err) }
func (f *fixture) Decide(leader, epoch int32, isr ...int32) { f.decide(leader, epoch, isr...) }
func (f *fixture) Copy(epochs ...int32)                     { f.copy(epochs...) }
func (f *fixture) Write()                                   { f.write() }
