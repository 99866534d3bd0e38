package wording

import "testing"

func TestPluralsAndShellWords(t *testing.T) {
	for _, c := range [][2]string{
		{Count(0, "record"), "0 records"}, {Count(1, "record"), "1 record"}, {Count(int64(2), "record"), "2 records"},
		{ShellQuote("a.b-1"), "a.b-1"}, {ShellQuote("/var/lib"), "/var/lib"}, {ShellQuote("$(a) 'b"), `'$(a) '\''b'`}, {ShellQuote(""), "''"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestEditDistance(t *testing.T) {
	for pair, want := range map[[2]string]int{
		{"", ""}: 0, {"", "abc"}: 3, {"Orders", "orders"}: 0, {"oders", "orders"}: 1, {"ordres", "orders"}: 1,
		{"orderz", "orders"}: 1, {"kitten", "sitting"}: 3, {"abcd", "badc"}: 2,
	} {
		if got, reversed := EditDistance(pair[0], pair[1]), EditDistance(pair[1], pair[0]); got != want || reversed != want {
			t.Errorf("%q: got %d and %d, want %d", pair, got, reversed, want)
		}
	}
}

func TestClosestKeepsToItsLimit(t *testing.T) {
	for name, want := range map[string]string{"ordres": "orders", "border": "border", "ordrs": "orders", "prices": ""} {
		if got := Closest(name, []string{"border", "orders", "order"}, 2); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
