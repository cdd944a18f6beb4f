package latency

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// maxMillis is longer than any [time.Duration].
const maxMillis = 1e13

// Bin is a latency, and the number of samples within 1% of it.
type Bin struct {
	Millis float64
	Count  int64
}

// Histogram is bins in rising order. It is saved as one string of
// "milliseconds:count" pairs, which keeps an indented report readable.
type Histogram []Bin

// MarshalText writes the pairs, separated by spaces.
func (h Histogram) MarshalText() ([]byte, error) {
	var text []byte
	for _, bin := range h {
		text = fmt.Appendf(text, "%v:%d ", bin.Millis, bin.Count)
	}
	return bytes.TrimSpace(text), nil
}

// UnmarshalText reads what MarshalText wrote.
func (h *Histogram) UnmarshalText(text []byte) error {
	*h = nil
	for pair := range strings.FieldsSeq(string(text)) {
		left, right, _ := strings.Cut(pair, ":")
		millis, millisErr := strconv.ParseFloat(left, 64)
		count, countErr := strconv.ParseInt(right, 10, 48)
		if inRange := millis >= 0 && millis <= maxMillis && count > 0; millisErr != nil || countErr != nil || !inRange {
			return fmt.Errorf("histogram bin %q is not MILLISECONDS:COUNT", pair)
		}
		*h = append(*h, Bin{millis, count})
	}
	return nil
}
