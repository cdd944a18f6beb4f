package geo

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/mongosleuth/mongosleuth/server/internal/number"
)

// The C library misses the nearest double about once in a thousand times, and then by one place.
func TestTrigonometryIsAllButExact(t *testing.T) {
	random, missed := rand.New(rand.NewPCG(1, 1)), 0
	check := func(name string, x, got float64, exact number.Number) {
		if want := exact.Float(); got != want {
			if missed++; math.Nextafter(want, got) != got {
				t.Errorf("%s at %v is %v, want %v", name, x, got, want)
			}
		}
	}
	for i := range 2000 {
		x := (random.Float64()*2 - 1) * math.Pi
		if i <= 360 {
			x = float64(i-180) * degree
		}
		sin, cos := sincos(x)
		check("sin", x, sin, number.Sin.Of(number.Double(x)))
		check("cos", x, cos, number.Cos.Of(number.Double(x)))
		check("atan2", x, atan2(sin, 3*cos), number.Atan2(number.Double(sin), number.Double(3*cos)))
	}
	if missed > 15 {
		t.Errorf("%d of 6,000 results are not the nearest double", missed)
	}
}
