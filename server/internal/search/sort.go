package search

import (
	"bytes"
	"cmp"
	"slices"
)

// keyedHit is a hit with its sort key, and its place in the scan to break ties.
type keyedHit struct {
	Hit
	key   []byte
	place int
}

// minSurplus is how many hits beyond those wanted are gathered, at least, before the worst are let go.
const minSurplus = 64

// gather reads and sorts all hits. Under a limit it holds only the best so far.
func (s *Search) gather() error {
	wanted := s.skip + s.limit
	if s.limit == 0 || wanted < 0 {
		wanted = -1
	}
	hits := []keyedHit{}
	var key, worst []byte
	size := 0
	for {
		hit, err := s.matching()
		if err != nil {
			return err
		}
		if hit.Doc == nil {
			break
		}
		if key, err = s.sort.AppendKey(key[:0], hit.Doc); err != nil {
			return err
		}
		if worst != nil && bytes.Compare(key, worst) >= 0 {
			continue
		}
		hits = append(hits, keyedHit{hit, bytes.Clone(key), s.Examined})
		size += keyedHitSize + len(key) + len(hit.meta)
		if wanted > 0 && int64(len(hits))-wanted > max(wanted, minSurplus) {
			slices.SortFunc(hits, compareHits)
			hits = hits[:wanted]
			worst, size = hits[wanted-1].key, 0
			for _, kept := range hits {
				size += keyedHitSize + len(kept.key) + len(kept.meta)
			}
		}
		if err := s.env.Limit.Check(size, "the sort"); err != nil {
			return err
		}
	}
	slices.SortFunc(hits, compareHits)
	s.sorted = make([]Hit, len(hits))
	for i := range hits {
		s.sorted[i], s.sortedBytes = hits[i].Hit, s.sortedBytes+len(hits[i].Doc)
		s.gatheredBytes += hitSize + len(hits[i].meta)
	}
	return nil
}

// What a [Hit] takes beside its document, and a keyedHit in a list that grows beside its key.
const hitSize, keyedHitSize = 56, 152

// Park readies a search to wait for a later command. It returns the memory that
// the search has to itself, and the size of the stored documents that it holds on to.
func (s *Search) Park() (own, documents int) {
	if s.scanning == nil {
		return 0, len(s.hit.Doc)
	}
	s.scan.Park()
	return s.gatheredBytes + len(s.scores)*scoreSize + s.near.bytes() + s.scan.Bytes(), s.sortedBytes
}

func compareHits(a, b keyedHit) int {
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(a.place, b.place))
}
