package mongo

import "testing"

func TestEachCodeHasANameOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for code, name := range codeNames {
		if seen[name] || code.Name() != name {
			t.Errorf("%d is named %s", code, name)
		}
		seen[name] = true
	}
	if got := [...]string{StaleDBVersion.Name(), Code(51024).Name()}; got != [...]string{"StaleDbVersion", "Location51024"} {
		t.Error(got)
	}
}
