package input

import (
	"io"

	"github.com/mongosleuth/mongosleuth/internal/packed"
)

const (
	chunkSize   = 64 << 10
	chunksAhead = 16
)

// pipe reads on a goroutine of its own, because a read from a pipe cannot be
// interrupted. That goroutine ends when its read returns.
type pipe struct {
	full, free chan []byte
	closed     chan struct{}
	// err is set before full is closed.
	err error

	chunk []byte
	used  int
}

func startPipe(g *Group, path string) *pipe {
	p := &pipe{full: make(chan []byte, chunksAhead), free: make(chan []byte, chunksAhead+3), closed: make(chan struct{})}
	go func() {
		p.err = p.pump(g, path)
		close(p.full)
		g.Signal()
	}()
	return p
}

func (p *pipe) pump(g *Group, path string) error {
	from, err := packed.OpenPipe(path, g.Stdin)
	if err != nil {
		return err
	}
	defer from.Close()
	for !g.Stopped() {
		var chunk []byte
		select {
		case chunk = <-p.free:
		default:
			chunk = make([]byte, chunkSize)
		}
		n, err := io.ReadAtLeast(from, chunk[:chunkSize], 1)
		if err != nil {
			return err
		}
		select {
		case p.full <- chunk[:n]:
			g.Signal()
		case <-p.closed:
			return ErrStopped
		}
	}
	return ErrStopped
}

// poll returns neither bytes nor an error if there are none yet.
func (p *pipe) poll(dst []byte) (int, error) {
	if p.used == len(p.chunk) {
		select {
		case chunk, open := <-p.full:
			if !open {
				return 0, p.err
			}
			if p.chunk != nil {
				p.free <- p.chunk
			}
			p.chunk, p.used = chunk, 0
		default:
			return 0, nil
		}
	}
	n := copy(dst, p.chunk[p.used:])
	p.used += n
	return n, nil
}
