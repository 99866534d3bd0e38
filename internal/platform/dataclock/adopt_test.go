package dataclock

import (
	"testing"
	"time"
)

func TestANewMachineAgesStampsAsTheOneThatItCopiesFrom(t *testing.T) {
	for name, test := range map[string]struct{ jump, wantAge time.Duration }{
		"a jump ahead does not count":  {jump: year, wantAge: 3 * day},
		"a jump back makes none older": {jump: -day / 2, wantAge: 3*day - day/2},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(old *machine) {
				stamp := old.Now().UnixMilli()
				time.Sleep(2 * day)
				old.reboot(0, test.jump)
				time.Sleep(day / 2)
				joined := New(Options{Wall: old.options.Wall})
				time.Sleep(day / 2)
				for range 2 {
					if err := joined.Adopt(old.History()); err != nil {
						t.Fatal(err)
					}
					if age := time.Duration(joined.Between(stamp, joined.Now().UnixMilli())) * time.Millisecond; age != test.wantAge || len(joined.history) != 3 {
						t.Errorf("the age is %v, and the history %v", age, joined.history)
					}
				}
			})
		})
	}
}
