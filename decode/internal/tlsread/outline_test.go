package tlsread

import "testing"

func FuzzOutline(f *testing.F) {
	f.Add([]byte{21, 3, 3, 0, 2, 2, 48, 23, 3, 3, 0, 0, 23, 3}, uint8(3), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, cut uint8, gap uint16) {
		var o Outline
		for len(data) > 0 {
			packet := data[:min(len(data), int(cut)+1)]
			for data = data[len(packet):]; len(packet) > 0; {
				record, rest, _ := o.Next(packet)
				if len(rest) >= len(packet) {
					t.Fatal("no byte was taken")
				}
				packet, _ = rest, record.Alert()
			}
			if gap > 0 {
				o.Skip(int(gap))
			}
		}
	})
}
